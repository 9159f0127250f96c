"""A user's function that raises, runs out of memory, or gives what cannot be a result."""

import gc
import os
import signal
import sys
import time
import weakref

import numpy as np
import pytest
from api_support import run_script, stoker

ROWS = {"x": list(range(100))}


def predict(function, data=ROWS, **options):
    with stoker.wrap(lambda: function, **options) as model:
        return model.predict(data).to_pydict()


def picky(x):
    if 0 in x or 37 in x:
        raise KeyError("not that one")
    return x


def picky_preparing(batch):
    return picky(batch["x"].to_numpy())


PICKY_MODELS = [(picky, {}), (lambda x: x, {"prepare": picky_preparing})]


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(("function", "options"), PICKY_MODELS)
def test_the_users_exception_comes_with_its_traceback(function, options, first):
    with stoker.wrap(lambda: function, **options) as model:
        with pytest.raises(KeyError, match="not that one") as raised:
            model.predict({"x": range(first, 100)})
        assert raised.traceback[-1].name == "picky"
        assert model.predict({"x": [1]})["output"].to_pylist() == [1]


@pytest.mark.parametrize(("function", "options"), PICKY_MODELS)
def test_max_errors_narrows_an_exception_to_its_rows(function, options):
    scored = predict(function, max_errors=2, **options)
    assert scored["output"] == [None if x in (0, 37) else x for x in range(100)]
    errors = {row: error for row, error in enumerate(scored["inference_error"]) if error}
    assert errors == dict.fromkeys([0, 37], "KeyError: 'not that one'")
    with pytest.raises(stoker.InputError, match="more than `max_errors` 1"):
        predict(function, max_errors=1, **options)


class ResourceExhaustedError(Exception):
    """As TensorFlow's is called."""


@pytest.mark.parametrize(
    "error", [MemoryError(), ResourceExhaustedError(), RuntimeError("CUDA error: out of memory")]
)
def test_running_out_of_memory_halves_the_batch_from_then_on(error):
    too_large = []

    def small(x):
        if len(x) > 10:
            too_large.append(len(x))
            raise error
        return x

    data = {"x": list(range(2000))}
    assert predict(small, data, batch_size=64)["output"] == data["x"]
    assert 0 < len(too_large) < 20


def test_a_retry_has_the_memory_of_the_failed_call():
    held = weakref.WeakValueDictionary()

    def greedy(x):
        assert not held
        held[0] = activations = np.zeros(1)
        if len(x) > 10:
            raise MemoryError
        return x + activations

    gc.disable()
    try:
        assert predict(greedy)["output"] == ROWS["x"]
    finally:
        gc.enable()


def test_a_single_row_that_does_not_fit():
    def huge(x):
        return np.empty(1 << 60, np.uint8) if 50 in x else x

    with pytest.raises(stoker.DeviceError, match="out of memory on a single row"):
        predict(huge)
    assert predict(huge, max_errors=1)["output"] == [*range(50), None, *range(51, 100)]


def late(x):
    return x[0] >= 50


@pytest.mark.parametrize("max_errors", [None, "100%"])
@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x[1:] if late(x) else x, {}, "gave 9 rows of 'output' for a batch of 10"),
        (lambda x: x, {"prepare": lambda batch: batch[1:]}, "`prepare` gave 3 rows"),
        (lambda x: np.zeros((len(x), 2 + late(x))), {}, r"changed from \[2\] to \[3\]"),
        (lambda x: {"b" if late(x) else "a": x}, {}, r"results \(b\) where \(a\) were expected"),
        (lambda x: x / 2 if late(x) else x, {}, "of double does not fit its column of int64"),
        (lambda x: x.sum(), {}, "not an array or list with a row for each row"),
        (lambda x: None, {}, "'output' is a NoneType"),
        (lambda x: {}, {}, "gave nothing"),
        (lambda x: [1, "a", 2, 3], {}, "do not make a column"),
        (lambda x: x * 1j, {}, "do not make a column"),
        (lambda x: [{n: 1} for n in x], {}, "do not all have the same keys"),
        (lambda x: {"a": x}, {"returns": "b"}, r"names \['b'\], but the model gave \['a'\]"),
        (lambda x: x, {"returns": ["a", "b"]}, "names 2 results, but the model gave 1"),
    ],
)
def test_a_result_that_cannot_be_aligned_ends_the_job(function, options, message, max_errors):
    with pytest.raises(stoker.ModelError, match=message):
        predict(function, batch_size=10, lanes=1, max_errors=max_errors, **options)


def test_a_result_after_a_sample_that_had_none():
    data = {"x": [None] * 5000 + [1]}
    with pytest.raises(stoker.ModelError, match="give their types in `returns`"):
        predict(lambda x: x, data)
    assert predict(lambda x: x, data, returns="y:int64")["y"] == data["x"]


def test_a_result_for_each_token_is_refused_at_once(tiny_model):
    with pytest.raises(stoker.ModelError, match="pool it"):
        stoker.wrap(lambda: lambda input_ids: input_ids, tokenizer=tiny_model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"returns": "y:tensor"}, "takes types such as"),
        ({"returns": ["y", "y"]}, "a name of its own"),
        ({"shapes": (28, 28)}, "a shape for each column"),
        ({"shapes": {"x": "0x2"}}, "as in pixels=28x28"),
        ({"shapes": {"y": [2]}}, 'names "y"'),
        ({"shapes": {"x": [2]}, "batch_format": "arrow"}, "`shapes` is for tensors"),
        ({"columns": ["y"]}, "y"),
        ({"precision": "bf16"}, "a PyTorch module only"),
        ({"task": "embed"}, "a function's results are its own"),
        ({"top_k": 2}, "`top_k` is for"),
        ({"max_length": 9}, "a model with a `tokenizer`"),
        ({"engine": "torch"}, "is for a transformers model"),
        ({"trivial": True}, "stoker's own engine"),
        ({"prepare": "no_colon"}, "takes package.module:function"),
    ],
)
def test_wrong_usage(options, message):
    with pytest.raises(stoker.UsageError, match=message):
        predict(lambda x: x, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"columns": ["x"]}, "this one takes text"), ({"max_length": 2}, "no room for text")],
)
def test_wrong_usage_of_a_tokenizer(tiny_model, options, message):
    with pytest.raises(stoker.UsageError, match=message):
        predict(lambda input_ids: input_ids[:, 0], tokenizer=tiny_model, **options)


def test_factories_that_give_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "needy.py").write_text("import absent_dependency")
    for factory, error, message in [
        ("name", stoker.UsageError, "takes a function or"),
        ("absent.module:make", stoker.ModelError, "there is no module absent"),
        ("json:absent", stoker.ModelError, "json has no function absent"),
        ("needy:make", ModuleNotFoundError, "absent_dependency"),
        (lambda device: 5, stoker.ModelError, "gave a int, which cannot be called"),
        (lambda device: 1 / 0, ZeroDivisionError, "division"),
    ]:
        with pytest.raises(error, match=message):
            stoker.wrap(factory)


def test_a_missing_framework_names_the_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "stoker._external.onnx_file", raising=False)
    with pytest.raises(stoker.ModelError, match="pip install onnxruntime"):
        stoker.load("model.onnx")


def test_ctrl_c_stops_the_call_and_leaves_the_model_usable():
    def slow(x):
        if 5 in x:
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.01)
        return x

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with stoker.wrap(lambda: slow, batch_size=1) as model:
        with pytest.raises(KeyboardInterrupt):
            model.predict({"x": range(100_000)})
        assert model.predict({"x": [1]}).num_rows == 1
    signal.signal(signal.SIGINT, usual)


def test_closing_lets_go_of_the_users_model():
    made = weakref.WeakSet()

    def make():
        made.add(function := lambda x: x)
        return function

    model = stoker.wrap(make)
    model.predict(ROWS)
    assert made
    model.close()
    assert not made


def test_exit_while_a_function_runs():
    script = """
        import itertools, pyarrow, stoker, time
        model = stoker.wrap(lambda: lambda x: time.sleep(0.01) or x, lanes=2, threads=2)
        reader = model.stream(itertools.repeat(pyarrow.table({"x": range(100)})))
        reader.read_next_batch()
    """
    assert run_script(script).stderr == ""
