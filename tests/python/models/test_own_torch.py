"""PyTorch modules through `stoker.wrap`."""

import contextlib
import threading

import numpy as np
import pytest
import torch
import transformers
from api_support import stoker
from own_gpu_support import pretend_gpus
from random_models import randomize, save_model
from reference import POSTS, assert_vectors_match, reference_embeddings, sentence_model

TEXTS = POSTS[:40]
FEATURES = np.random.default_rng(0).normal(size=(50, 3))


def network():
    """In training mode, in which its dropout would change the results."""
    return randomize(torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout(0.5)))


def expected_of(features):
    return network().eval()(torch.tensor(features).float()).detach().numpy()


@pytest.fixture(scope="module")
def roberta(tmp_path_factory):
    """Its positions count from the padding's id, which is not 0."""
    return save_model(tmp_path_factory.mktemp("roberta"), "roberta")


def test_a_sentence_transformer_as_it_is(roberta):
    module = sentence_model(roberta)
    with stoker.wrap(lambda: module, tokenizer=roberta, returns="sentence_embedding") as model:
        vectors = stoker.to_numpy(model.predict(TEXTS), "sentence_embedding")
    assert_vectors_match(vectors, reference_embeddings(roberta, TEXTS))


def test_a_transformers_model_as_it_is(roberta):
    module = transformers.AutoModel.from_pretrained(roberta)
    tokenizer = transformers.AutoTokenizer.from_pretrained(roberta)
    with stoker.wrap(lambda: module, tokenizer=roberta, returns="pooler_output") as model:
        vectors = stoker.to_numpy(model.predict(TEXTS), "pooler_output")
    features = tokenizer(TEXTS, padding=True, truncation=True, return_tensors="pt")
    assert_vectors_match(vectors, module(**features).pooler_output.detach().numpy())


@pytest.mark.parametrize("data", [{"x": FEATURES}, dict(zip("abc", FEATURES.T, strict=True))])
@pytest.mark.parametrize("compiled", [False, True])
def test_numbers_reach_a_module_in_its_type(data, compiled):
    def make():
        return torch.compile(network(), backend="eager") if compiled else network()

    with stoker.wrap(make) as model:
        vectors = stoker.to_numpy(model.predict(data), "output")
    assert_vectors_match(vectors, expected_of(FEATURES))


def test_csv_fields_are_read_as_numbers(tmp_path):
    import pyarrow.parquet as pq

    (tmp_path / "in.csv").write_text("a,b,c\n1, 2.5 ,-3e-1\n1,two,3\n")
    with stoker.wrap(network) as model:
        model.run(tmp_path / "in.csv", tmp_path / "out.parquet")
    scored = pq.read_table(tmp_path / "out.parquet")
    assert_vectors_match(stoker.to_numpy(scored, "output")[:1], expected_of([[1, 2.5, -0.3]]))
    assert scored["inference_error"].to_pylist() == [None, 'the value of "b" is not a number']


def test_bf16_is_autocast():
    with stoker.wrap(network, precision="bf16") as model:
        vectors = stoker.to_numpy(model.predict({"x": FEATURES}), "output")
    assert_vectors_match(vectors, expected_of(FEATURES), "bf16")
    assert np.abs(vectors - expected_of(FEATURES)).max() > 1e-4


@pytest.mark.parametrize(("lanes", "threads_each"), [(None, 1), (1, 2)])
def test_lanes_share_the_cores_and_leave_the_users_setting(lanes, threads_each):
    class Probe(torch.nn.Module):
        def forward(self, x):
            assert torch.is_inference_mode_enabled()
            return torch.full_like(x, torch.get_num_threads())

    usual = torch.get_num_threads()
    with stoker.wrap(Probe, threads=2, lanes=lanes, batch_size=1, device="cpu") as model:
        assert set(model.predict({"x": range(20)})["output"].to_pylist()) == {threads_each}
    counts = [torch.get_num_threads()]
    thread = threading.Thread(target=lambda: counts.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert counts == [usual, usual]


@pytest.mark.parametrize("is_amd", [False, True])
def test_large_gemms_go_to_onednn_on_amd_with_the_same_results(monkeypatch, is_amd):
    class Layers(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.large = torch.nn.Linear(256, 256)
            self.unbiased = torch.nn.Linear(256, 256, bias=False)
            self.small = torch.nn.Linear(256, 2)

        def forward(self, x):
            x = self.unbiased(self.large(x))
            strided = self.large(x.transpose(0, 1)).transpose(0, 1)
            with torch.autocast("cpu", torch.bfloat16):
                assert self.large(x).dtype == torch.bfloat16
            return self.small(strided).flatten(1)

    matmuls, onednn = [], torch.ops.mkldnn._linear_pointwise
    monkeypatch.setattr(
        torch.ops.mkldnn, "_linear_pointwise", lambda *args: matmuls.append(1) or onednn(*args)
    )
    monkeypatch.setattr("stoker._external.onednn_linear._is_amd", lambda: is_amd)
    module = randomize(Layers())
    x = np.random.default_rng(0).normal(size=(4, 10, 256)).astype(np.float32)
    with stoker.wrap(lambda: module, returns="y:list<float32>", device="cpu") as model:
        vectors = stoker.to_numpy(model.predict({"x": x}), "y")
    assert_vectors_match(vectors, module(torch.tensor(x)).detach().numpy(), fp32_bound=1e-5)
    assert len(matmuls) == (2 if is_amd else 0)


def test_pytorchs_own_failure_to_allocate_halves_the_batch():
    class Hungry(torch.nn.Module):
        def forward(self, x):
            torch.empty(1 << 60 if len(x) > 8 else 1, dtype=torch.uint8)
            return x

    with stoker.wrap(Hungry, device="cpu") as model:
        assert model.predict({"x": range(99)})["output"].to_pylist() == list(range(99))


def test_a_faulty_device_blames_no_row():
    class Faulty(torch.nn.Module):
        def forward(self, x):
            if len(x) > 1:
                raise torch.AcceleratorError("CUDA error: out of memory")
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")

    model = stoker.wrap(Faulty, max_errors="100%")
    with model, pytest.raises(stoker.DeviceError, match="illegal memory access"):
        model.predict({"x": range(9)})


def test_a_module_in_the_place_of_a_factory():
    with pytest.raises(stoker.UsageError, match="lambda device: model"):
        stoker.wrap(network())


def test_the_calls_that_drive_gpus(monkeypatch):
    """Against stand-ins for PyTorch's CUDA functions, which compute nothing."""
    streams, fractions, calls = {}, {}, set()

    @contextlib.contextmanager
    def on_stream(stream):
        streams[threading.get_ident()] = stream
        yield
        del streams[threading.get_ident()]

    class Stream:
        def __init__(self, device):
            self.device = str(device)

    class Pinned:
        def __init__(self, tensor):
            self.tensor = tensor

        def to(self, device, non_blocking):
            assert non_blocking
            assert str(device) == streams[threading.get_ident()].device
            return self

    class Placed(torch.nn.Module):
        def to(self, device):
            self.device = device
            return self

        def forward(self, x):
            stream = streams[threading.get_ident()]
            assert stream.device == self.device
            calls.add((self, stream))
            return x.tensor

    pretend_gpus(monkeypatch, 2)
    for name, function in {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "synchronize": lambda device: None,
        "set_device": lambda device: None,
        "device": contextlib.nullcontext,
        "set_per_process_memory_fraction": lambda part, gpu: fractions.update({gpu: part}),
        "Stream": Stream,
        "stream": on_stream,
    }.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: Pinned(tensor))

    module = Placed()
    with stoker.wrap(lambda device: module, batch_size=1, gpu_memory_fraction=0.5) as model:
        assert model.predict({"x": range(99)})["output"].to_pylist() == list(range(99))
    modules, used_streams = map(set, zip(*calls, strict=True))
    assert sorted(module.device for module in modules) == ["cuda:0", "cuda:1"]
    assert (len(used_streams), fractions) == (4, {0: 0.5, 1: 0.5})
