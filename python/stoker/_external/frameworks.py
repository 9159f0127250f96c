"""Each framework's own settings for GPUs. They serve those that something else has imported."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

from stoker._external import driver


def ordinal_of(device: str) -> int:
    return int(device.rpartition(":")[2])


class Framework:
    """The base class is one without GPUs, such as Keras's NumPy back end."""

    remedy = "set KERAS_BACKEND to tensorflow, jax or torch"
    """For when it sees no GPU, although the driver does."""

    limit_remedy = "limit its memory in the factory"

    places_by_scope = False
    """Whether code that names no device computes on that of `scope`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._module: Any = sys.modules.get(name)

    def gpu_count(self) -> int:
        return 0

    def limit_memory(self, fraction: float, devices: Sequence[str]) -> bool:
        """Whether it now keeps within that fraction of each of those GPUs."""
        return False

    def disable_tf32(self) -> None:
        """For the whole process."""

    def scope(self, device: str) -> AbstractContextManager[object]:
        """Within it, on this thread, `device` is the one that is meant when none is named."""
        return nullcontext()


class _Torch(Framework):
    remedy = "install a build of torch for a CUDA version that the driver supports"

    def gpu_count(self) -> int:
        cuda = self._module.cuda
        return int(cuda.device_count()) if cuda.is_available() else 0

    def limit_memory(self, fraction: float, devices: Sequence[str]) -> bool:
        for device in devices:
            self._module.cuda.set_per_process_memory_fraction(fraction, ordinal_of(device))
        return True

    def disable_tf32(self) -> None:
        self._module.set_float32_matmul_precision("highest")
        cudnn = self._module.backends.cudnn
        cudnn.allow_tf32 = False
        if hasattr(cudnn, "conv"):  # From 2.9, these would inherit torch.backends.fp32_precision.
            cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"

    @contextmanager
    def scope(self, device: str) -> Iterator[None]:
        with ExitStack() as scopes:
            if device != "cpu":
                scopes.enter_context(self._module.cuda.device(device))
            if keras_backend() == "torch":
                scopes.enter_context(sys.modules["keras"].device(device))
            yield


class _TensorFlow(Framework):
    remedy = "install tensorflow[and-cuda]"
    limit_remedy = "import it outside the factory, and use it only inside"
    places_by_scope = True

    def gpu_count(self) -> int:
        return len(self._module.config.get_visible_devices("GPU"))

    def limit_memory(self, fraction: float, devices: Sequence[str]) -> bool:
        config, sizes = self._module.config, driver.gpu_memory()
        try:
            # All of them, since a later model of this process could not add its own.
            for gpu in config.get_visible_devices("GPU"):
                mebibytes = max(1, int(fraction * sizes[ordinal_of(gpu.name)]) >> 20)
                limit = config.LogicalDeviceConfiguration(memory_limit=mebibytes)
                config.set_logical_device_configuration(gpu, [limit])
        except RuntimeError:  # It has been initialized with another limit, or none.
            return False
        return True

    def disable_tf32(self) -> None:
        self._module.config.experimental.enable_tensor_float_32_execution(False)

    def scope(self, device: str) -> AbstractContextManager[object]:
        name = "/CPU:0" if device == "cpu" else f"/GPU:{ordinal_of(device)}"
        scope: AbstractContextManager[object] = self._module.device(name)
        return scope


class _Jax(Framework):
    remedy = "install jax[cuda12] or jax[cuda13]"
    limit_remedy = "use it only inside the factory"
    places_by_scope = True

    def gpu_count(self) -> int:
        try:
            # Asking initializes it, which a machine without GPUs is spared.
            return len(self._module.local_devices(backend="gpu")) if driver.gpu_memory() else 0
        except RuntimeError:  # It has no such back end.
            return 0

    def limit_memory(self, fraction: float, devices: Sequence[str]) -> bool:
        """Only finds out whether `limit_memory_by_environment` came in time."""
        sizes = driver.gpu_memory()
        for device in devices:
            limit = (self._device(device).memory_stats() or {}).get("bytes_limit")
            # XLA rounds the fraction and the bytes.
            if not limit or limit > (fraction + 0.001) * sizes[ordinal_of(device)]:
                return False
        return True

    def disable_tf32(self) -> None:
        self._module.config.update("jax_default_matmul_precision", "highest")

    def scope(self, device: str) -> AbstractContextManager[object]:
        if device == "cpu" and not driver.gpu_memory():  # A factory may still have to configure it.
            return nullcontext()
        scope: AbstractContextManager[object] = self._module.default_device(self._device(device))
        return scope

    def _device(self, device: str) -> Any:
        if device == "cpu":
            return self._module.local_devices(backend="cpu")[0]
        return self._module.local_devices(backend="gpu")[ordinal_of(device)]


class _OnnxRuntime(Framework):
    remedy = "install onnxruntime-gpu[cuda,cudnn] in the place of onnxruntime"

    def gpu_count(self) -> int:
        has_cuda = "CUDAExecutionProvider" in self._module.get_available_providers()
        return len(driver.gpu_memory()) if has_cuda else 0


_KINDS = {"torch": _Torch, "tensorflow": _TensorFlow, "jax": _Jax, "onnxruntime": _OnnxRuntime}


def framework_named(name: str) -> Framework:
    return _KINDS.get(name, Framework)(name)


def imported_frameworks() -> list[Framework]:
    return [framework_named(name) for name in _KINDS if sys.modules.get(name)]


def keras_backend() -> str | None:
    keras = sys.modules.get("keras")
    return str(keras.backend.backend()) if keras else None


def limit_memory_by_environment(fraction: float) -> None:
    """For the frameworks that are not initialized yet, which a factory may import."""
    # JAX refuses to have both, and its older versions know only the second.
    newer, older = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
    os.environ[newer if os.environ.get(newer) else older] = str(fraction)
    # No limit, but without one TensorFlow would take all of the memory at once.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")


def able_to_use(devices: Sequence[str], frameworks: Sequence[Framework]) -> list[Framework]:
    if "cpu" in devices:
        return list(frameworks)
    return [f for f in frameworks if f.gpu_count() > max(map(ordinal_of, devices))]


@contextmanager
def device_scope(device: str, frameworks: Sequence[Framework]) -> Iterator[None]:
    with ExitStack() as scopes:
        for framework in frameworks:
            scopes.enter_context(framework.scope(device))
        yield
