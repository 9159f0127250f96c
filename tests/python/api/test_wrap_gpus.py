"""A factory's model on stand-ins for GPUs: the device, its memory and its faults."""

import contextlib
import os
import sys
import threading
from types import SimpleNamespace

import pytest
from api_support import run_script, stoker
from own_gpu_support import GPU_BYTES, hide_frameworks, pretend_gpus
from spark_support import simulated_gpus

from stoker._cluster import worker
from stoker._cluster.assignment import DeviceAssignment
from stoker._cluster.model_spec import pin


@pytest.fixture(autouse=True)
def _two_gpus(monkeypatch):
    pretend_gpus(monkeypatch, 2)
    hide_frameworks(monkeypatch)


def outputs(factory, rows=1, **options):
    with stoker.wrap(factory, **options) as model:
        return model.predict({"x": range(rows)})["output"].to_pylist()


def says_its_device(device):
    return lambda x: [device] * len(x)


class Jax:
    """As JAX does, it reads its variable when it is first asked for devices."""

    def __init__(self, gpus=2):
        self.gpus, self.fraction, self.settings, self.thread = gpus, None, {}, threading.local()
        self.config = SimpleNamespace(update=self.settings.__setitem__)

    def local_devices(self, backend):
        self.fraction = self.fraction or os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION", "0.75")
        if backend == "gpu" and not self.gpus:
            raise RuntimeError("Unknown backend")
        stats = {"bytes_limit": int(float(self.fraction) * GPU_BYTES)}
        return [SimpleNamespace(name=f"{backend}{n}", memory_stats=stats.copy) for n in (0, 1)]

    @contextlib.contextmanager
    def default_device(self, device):
        self.thread.device = device.name
        yield
        del self.thread.device

    def says_its_device(self, x):
        return [self.thread.device] * len(x)


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", stand_in := Jax())
    return stand_in


@pytest.mark.parametrize("fails_on_it", [False, True])
def test_a_cpu_build_that_the_factory_imports(monkeypatch, caplog, fails_on_it):
    def make(device):
        monkeypatch.setitem(sys.modules, "jax", Jax(gpus=0))
        assert device == "cpu" or not fails_on_it
        return says_its_device(device)

    assert outputs(make) == ["cpu"]
    assert "a GPU goes unused: jax sees 0 usable GPUs; install jax[cuda12]" in caplog.text
    with pytest.raises(stoker.DeviceError, match="`device` cuda: jax sees 0 usable GPUs; install"):
        outputs(make, device="cuda")


def test_auto_is_silent_only_without_a_gpu(monkeypatch, caplog):
    pretend_gpus(monkeypatch, 0, status=100)
    assert outputs(says_its_device) == ["cpu"]
    assert not caplog.text
    pretend_gpus(monkeypatch, 0, status=803)
    assert outputs(says_its_device) == ["cpu"]
    assert "the NVIDIA driver fails with CUDA error 803" in caplog.text


def test_what_stoker_cannot_steer_is_said(caplog):
    outputs(lambda: lambda x: x, device="cuda", gpu_memory_fraction=0.5)
    assert "is not told of cuda:0, so it may compute on the CPU" in caplog.text
    assert "`gpu_memory_fraction` cannot limit this function" in caplog.text


@pytest.mark.parametrize(("device", "expected"), [("cpu", "cpu0"), ("cuda:1", "gpu1")])
def test_a_function_runs_with_its_device_as_the_default(jax, device, expected):
    assert outputs(lambda: jax.says_its_device, device=device) == [expected]


def test_jax_is_not_initialized_on_a_machine_without_a_gpu(jax, monkeypatch):
    pretend_gpus(monkeypatch, 0, status=100)
    assert outputs(says_its_device) == ["cpu"]
    assert jax.fraction is None


def test_jax_is_limited_unless_it_has_been_used(jax, caplog):
    outputs(says_its_device, gpu_memory_fraction=0.5)
    assert (jax.fraction, caplog.text) == ("0.5", "")
    outputs(says_its_device, gpu_memory_fraction=0.25)
    assert "`gpu_memory_fraction` cannot limit jax; use it only inside the factory" in caplog.text


def test_jax_has_no_tf32_under_fp32(jax):
    outputs(says_its_device)
    assert jax.settings == {}
    outputs(says_its_device, precision="fp32")
    assert jax.settings == {"jax_default_matmul_precision": "highest"}


def test_a_task_limits_the_framework_before_anything_initializes_it(jax, monkeypatch):
    monkeypatch.setattr(worker, "_workers", {})
    with stoker.wrap(says_its_device, device="cpu") as model:
        spec, _ = pin(model, None, {"device": "cuda"})
    jax.fraction = None
    task = worker.worker_for(spec, DeviceAssignment("executor", 1, ["1"], gpu_share=0.25))
    assert task.model.predict({"x": [0]})["output"].to_pylist() == ["cuda:1"]
    assert (jax.fraction, task.notes) == ("0.25", [])


def error_of(name, message):
    module, _, name = name.rpartition(".")
    return type(name, (Exception,), {"__module__": module})(message)


def raising(error, above_rows=0):
    def function(x):
        if len(x) > above_rows:
            raise error
        return x

    return lambda device: function


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: device-side assert triggered"),
        RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"),
        error_of("onnxruntime.Fail", "1 : FAIL : CUDA failure 700: an illegal memory access"),
        error_of("tensorflow.python.framework.errors_impl.InternalError", "GPU sync failed"),
        error_of("jax.errors.JaxRuntimeError", "INTERNAL: Failed to complete all kernels"),
        error_of("jax.errors.JaxRuntimeError", "UNKNOWN: CUDA_ERROR_ILLEGAL_ADDRESS"),
    ],
)
def test_a_fault_of_the_gpu_blames_no_row(error):
    with pytest.raises(stoker.DeviceError, match="cuda:1 failed: "):
        outputs(raising(error), 9, device="cuda:1", max_errors="100%", returns="output:int64")


@pytest.mark.parametrize(
    ("error", "device"),
    [
        (KeyError("a post about a CUDA error"), "cuda:0"),
        (RuntimeError("cuDNN error: CUDNN_STATUS_BAD_PARAM"), "cuda:0"),
        (RuntimeError("a post about a CUDA error"), "cpu"),
    ],
)
def test_a_fault_of_the_row_is_still_the_rows(error, device):
    options = {"device": device, "max_errors": "100%", "returns": "output:int64"}
    assert outputs(raising(error), 2, **options) == [None, None]


@pytest.mark.parametrize(
    "message",
    [
        "CUDA failure 2: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "Available memory of 0 is smaller than requested bytes of 256",
        "Failed copying input tensor: Dst tensor is not initialized.",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 256 bytes.",
    ],
)
def test_reaching_the_limit_halves_the_batch(message):
    error = RuntimeError(message)
    error.add_note("JAX adds a note to its errors.")
    assert outputs(raising(error, above_rows=2), 9) == list(range(9))


@pytest.mark.skipif(not simulated_gpus(), reason="this build has no GPU kernels")
def test_the_command_line_says_why_with_the_simulated_driver(run_stoker, tmp_path):
    script = "from stoker._external import driver; print(*driver.gpu_memory())"
    sizes = run_script(script, env=simulated_gpus()).stdout.split()
    assert [int(size) >= 1 << 20 for size in sizes] == [True, True]

    (tmp_path / "cpu_only.py").write_text("import onnxruntime\nmake = lambda: lambda x: x\n")
    (tmp_path / "in.jsonl").write_text('{"x": 1}\n')
    job = ["run", "--model", "cpu_only:make", "--input", "in.jsonl", "--output", "-"]
    result = run_stoker(*job, env=simulated_gpus(), cwd=tmp_path)
    assert "a GPU goes unused: onnxruntime sees 0 usable GPUs; install" in result.stderr
    assert len(result.stdout.splitlines()) == 1
