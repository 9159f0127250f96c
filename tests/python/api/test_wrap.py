"""`stoker.wrap` on plain functions: what they are given, and what they may give back."""

import collections
import decimal
import functools
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from api_support import stoker
from own_gpu_support import hide_frameworks, pretend_gpus

NUMBERS = {"a": [1.0, 2.0, 3.0, 4.0, 5.0], "b": [10.0, 20.0, 30.0, 40.0, 50.0]}
DIFFERENCES = [9.0, 18.0, 27.0, 36.0, 45.0]


def results(function, data, **options):
    """The result columns as lists, with the errors only if there is one."""
    with stoker.wrap(lambda device: function, device="cpu", **options) as model:
        columns = model.predict(data, keep=[]).to_pydict()
    if not any(columns["inference_error"]):
        del columns["inference_error"]
    return columns


@pytest.mark.parametrize(
    "function",
    [
        lambda b, a: b - a,
        lambda first, second: second - first,
        lambda *arrays: arrays[1] - arrays[0],
        lambda **arrays: arrays["b"] - arrays["a"],
        lambda *arrays, **unused: arrays[1] - arrays[0],
        lambda matrix: matrix[:, 1] - matrix[:, 0],
        lambda matrix, scale=1: scale * (matrix[:, 1] - matrix[:, 0]),
        functools.partial(lambda scale, b, a: scale * (b - a), 1),
    ],
)
def test_columns_are_passed_as_the_signature_asks(function):
    assert results(function, NUMBERS) == {"output": DIFFERENCES}


def test_a_function_without_a_signature_gets_the_columns_in_order():
    assert results(np.subtract, NUMBERS, columns=["b", "a"]) == {"output": DIFFERENCES}
    assert results(iter, {"a": [None]}) == {}


def test_one_parameter_gets_a_dict_of_tensors_that_make_no_matrix():
    data = {"vector": [[1, 2], [3, 4]], "scale": [10, 100]}
    scaled = results(lambda batch: batch["vector"] * batch["scale"][:, None], data)
    assert scaled == {"output": [[10, 20], [300, 400]]}


@pytest.mark.parametrize(
    ("column", "dtype", "expected"),
    [
        (pa.array([1, 2], pa.int8()), "int8", [1, 2]),
        (pa.array([1, 2], pa.uint32()), "uint32", [1, 2]),
        (pa.array([0, 1.5, 2], pa.float32())[1:], "float32", [1.5, 2]),
        (pa.array([False, True, False])[1:], "bool", [True, False]),
        (pa.array([decimal.Decimal("1.25")]), "float64", [1.25]),
        (pa.array([7, 8, 7]).dictionary_encode(), "int64", [7, 8, 7]),
        (pa.array(["x", "y"]), "object", ["x", "y"]),
        (pa.array([["x", "y"]]), "object", [["x", "y"]]),
        (pa.array([[9], [1, 2], [3, 4]])[1:], "int64", [[1, 2], [3, 4]]),
        (pa.array([[1.0, 2.0]], pa.large_list(pa.float32())), "float32", [[1, 2]]),
        (pa.array([[9, 9], [1, 2]], pa.list_(pa.int16(), 2))[1:], "int16", [[1, 2]]),
        (pa.array([[[1, 2], [3, 4]]]), "int64", [[[1, 2], [3, 4]]]),
        (np.arange(4).reshape(1, 2, 2), "int64", [[[0, 1], [2, 3]]]),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.eye(2)), "float64", [[1, 0], [0, 1]]),
    ],
)
def test_a_column_arrives_as_an_array_of_its_type(column, dtype, expected):
    def echo(values):
        assert values.dtype == dtype
        return values

    assert results(echo, {"x": column}) == {"output": expected}


def test_changing_an_input_in_place_leaves_the_table_as_it_was():
    table = pa.table(NUMBERS)
    with stoker.wrap(lambda: lambda a: np.negative(a, out=a), column="a") as model:
        scored = model.predict(table)
    assert scored["output"].to_pylist() == [-1, -2, -3, -4, -5]
    assert scored["a"].to_pylist() == table["a"].to_pylist() == NUMBERS["a"]


def test_data_frames_and_their_index():
    frame = pd.DataFrame(NUMBERS, index=[5, 3, 9, 1, 0])
    frame.loc[9, "a"] = np.nan
    with stoker.wrap(lambda: lambda matrix: matrix.sum(axis=1)) as model:
        scored = model.predict(frame).to_pandas()
        assert model.predict(pl.DataFrame(NUMBERS))["output"][0].as_py() == 11
        assert model.predict(np.ones((2, 3)), column="x")["output"].to_pylist() == [3, 3]
    pd.testing.assert_series_equal(scored["output"], frame.a + frame.b, check_names=False)


def test_rows_that_make_no_tensor():
    data = {"x": [[[1, 2], [3, 4]], None, [[1, 2], [3]], [[1, None], [3, 4]], [None], [[1], [2]]]}
    assert results(lambda x: x.sum(axis=1), data, shapes={"x": [4]}) == {
        "output": [10, None, None, None, None, None],
        "inference_error": [
            None,
            None,
            'the value of "x" is ragged',
            'the value of "x" holds a null, or what is not a number',
            'the value of "x" holds a null',
            'the value of "x" has 2 numbers, which do not make the shape [4]',
        ],
    }
    with pytest.raises(stoker.InputError, match=r"shapes \[1\] and \[2\]; `shapes` makes errors"):
        results(lambda x: x.sum(axis=1), {"x": [[1], [1, 2]]})


# The cases of the manual of Spark's predict_batch_udf, with `shapes` for its input_tensor_shapes,
# `returns` for its return_type, and a factory that takes nothing.
TENSORS = {"t1": [[0, 1, 2, 3], [4, 5, 6, 7]], "t2": [[0, 1, 2], [3, 4, 5]]}
SUMS = pa.schema({"sum1": pa.float32(), "sum2": pa.float32()})


def shapes_seen(*arrays):
    return np.array([str([array.shape[1:] for array in arrays])] * len(arrays[0]))


@pytest.mark.parametrize(
    ("function", "data", "options", "expected"),
    [
        (lambda x: x * 2, {"x": [1, 2]}, {"returns": {"y": pa.float32()}}, {"y": [2.0, 4.0]}),
        (lambda x: x[:, None], {"x": [1, 2]}, {"returns": {"y": "int32"}}, {"y": [1, 2]}),
        (
            lambda x: np.stack([x, x], 1),
            {"x": [1]},
            {"returns": {"y": pa.list_(pa.float64())}},
            {"y": [[1.0, 1.0]]},
        ),
        (lambda x: x.sum(1), {"s": [{"a": 1, "b": 2}]}, {"shapes": [[2]]}, {"output": [3]}),
        (lambda p, q: p - q, {"s": [{"a": 1, "b": 2}, None]}, {}, {"output": [-1, None]}),
        (shapes_seen, TENSORS, {"column": "t1", "shapes": [[2, 2]]}, {"output": ["[(2, 2)]"] * 2}),
        (shapes_seen, {"t": TENSORS["t1"]}, {"shapes": [[4, 1]]}, {"output": ["[(4, 1)]"] * 2}),
        (
            shapes_seen,
            TENSORS,
            {"columns": ["t1", "t2"], "shapes": [None, [3, 1]]},
            {"output": ["[(4,), (3, 1)]"] * 2},
        ),
        (
            shapes_seen,
            TENSORS,
            {"columns": ["t2", "t1"], "shapes": {1: [2, 2]}},
            {"output": ["[(3,), (2, 2)]"] * 2},
        ),
        (
            lambda x1, x2: {"sum2": x2.sum(1), "sum1": x1.sum(1)},
            TENSORS,
            {"returns": SUMS},
            {"sum1": [6.0, 22.0], "sum2": [3.0, 12.0]},
        ),
        (
            lambda x1, x2: [
                {"sum1": p.sum(), "sum2": q.sum()} for p, q in zip(x1, x2, strict=True)
            ],
            TENSORS,
            {"returns": SUMS},
            {"sum1": [6.0, 22.0], "sum2": [3.0, 12.0]},
        ),
        (
            lambda x1, x2: [{"twice": 2 * p} for p in x1],
            TENSORS,
            {},
            {"twice": [[0, 2, 4, 6], [8, 10, 12, 14]]},
        ),
        (lambda texts: texts + "!", {"text": ["a", "b"]}, {}, {"output": ["a!", "b!"]}),
    ],
)
def test_what_sparks_predict_batch_udf_accepts(function, data, options, expected):
    with stoker.wrap(lambda: function, **options) as model:
        scored = model.predict(data, keep=[]).drop_columns("inference_error")
    assert repr(scored.to_pydict()) == repr(expected)  # It tells 2 from 2.0.


def test_batch_size_holds_across_the_sources_chunks():
    sizes = []
    chunks = [pa.table({"x": range(first, first + 7)}) for first in range(0, 700, 7)]
    options = {"batch_size": 50, "returns": "y:int64"}
    assert results(lambda x: sizes.append(len(x)) or x, chunks, **options)["y"] == list(range(700))
    assert 7 < max(sizes) <= 50


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


Pair = collections.namedtuple("Pair", ["low", "high"])


@pytest.mark.parametrize(
    ("function", "returns", "expected"),
    [
        (lambda x: (x, -x), None, {"output_0": [1, 2], "output_1": [-1, -2]}),
        (lambda x: (x, object()), "first", {"first": [1, 2]}),
        (lambda x: Pair(x, x + 1), None, {"low": [1, 2], "high": [2, 3]}),
        (lambda x: {"y": x, "loss": None}, None, {"y": [1, 2]}),
        (lambda x: {"y": x, "state": object()}, "y", {"y": [1, 2]}),
        (lambda x: pd.DataFrame({"y": x, "z": "k"}), None, {"y": [1, 2], "z": ["k", "k"]}),
        (lambda x: pa.table({"y": x}), None, {"y": [1, 2]}),
        (lambda x: pa.array(x).dictionary_encode(), None, {"output": [1, 2]}),
        (lambda x: [list(range(n)) for n in x], None, {"output": [[0], [0, 1]]}),
        (lambda x: [np.full((1, 1), n) for n in x], None, {"output": [[[1]], [[2]]]}),
        (lambda x: x > 1, None, {"output": [False, True]}),
        (lambda x: x.astype(">i4"), None, {"output": [1, 2]}),
        (lambda x: (x / 2).astype(np.float16), None, {"output": [0.5, 1]}),
        (lambda x: np.stack([x, -x]).T, None, {"output": [[1, -1], [2, -2]]}),
        (OnlyDlpack, None, {"output": [1, 2]}),
    ],
)
def test_what_a_function_gives_becomes_columns(function, returns, expected):
    assert results(function, {"x": [1, 2]}, returns=returns) == expected


def test_a_function_may_use_its_output_buffer_again():
    buffer = np.zeros(4, np.int64)
    scored = results(lambda x: np.add(x, 1, out=buffer[: len(x)]), {"x": range(99)}, batch_size=4)
    assert scored == {"output": list(range(1, 100))}


def test_types_are_learnt_past_nulls_and_empty_lists():
    def find(x):
        return {"found": [[{"at": n}] * (n > 20) for n in x.tolist()]}

    found = results(find, {"x": [None] * 9 + list(range(23))})["found"]
    assert found == [None] * 9 + [[]] * 21 + [[{"at": 21}], [{"at": 22}]]
    assert results(find, {"x": [1]}) == {"found": [[]]}


def test_declared_types_need_no_sample_and_serve_an_empty_table():
    calls = []
    with stoker.wrap(lambda: lambda x: calls.append(len(x)) or x, returns="y:float32") as model:
        empty = model.predict(pa.table({"x": pa.array([], pa.int64())}))
        assert model.predict({"x": [1, 2]}).schema == empty.schema
    assert empty.schema.field("y").type == pa.float32()
    assert sum(calls) == 2


def test_an_arrow_batch_has_the_rows_that_are_not_all_null():
    def join(batch):
        assert isinstance(batch, pa.RecordBatch)
        return [f"{row['n']}{row['s']}" for row in batch.to_pylist()]

    data = {"n": [1, None, None, 4], "s": ["a", None, "c", "d"], "other": [0] * 4}
    scored = results(join, data, batch_format="arrow", columns=["n", "s"])
    assert scored == {"output": ["1a", None, "Nonec", "4d"]}


def lengths_of(batch):
    return np.array([len(text) for text in batch["text"].to_pylist()])


@pytest.mark.parametrize(
    ("prepare", "function"),
    [
        (lengths_of, lambda n: 2 * n),
        (lambda batch: (lengths_of(batch),) * 2, lambda p, q: p + q),
        (lambda batch: {"n": lengths_of(batch)}, lambda n: 2 * n),
        (lambda batch: {"n": lengths_of(batch)}, lambda batch: 2 * batch["n"]),
        (lambda batch: {"n": lengths_of(batch)}, lambda *_, **named: 2 * named["n"]),
        (lambda batch: pa.table({"n": lengths_of(batch)}), lambda rows: 2 * rows["n"].to_numpy()),
        # Each batch is as wide as its longest text.
        (
            lambda batch: np.arange(lengths_of(batch).max()) < lengths_of(batch)[:, None],
            lambda mask: 2 * mask.sum(axis=1),
        ),
    ],
)
def test_the_model_gets_what_prepare_makes(prepare, function):
    texts = ["x" * (row // 10) for row in range(200)]
    scored = results(function, [*texts, None], prepare=prepare, max_records_per_batch=16)
    assert scored == {"output": [2 * len(text) for text in texts] + [None]}


def test_prepare_runs_while_the_model_does():
    model_runs, prepared_meanwhile = threading.Event(), threading.Event()

    def prepare(batch):
        if batch["x"][0].as_py() > 0 and model_runs.wait(60):
            prepared_meanwhile.set()
        return batch["x"].to_numpy()

    def score(x):
        model_runs.set()
        assert prepared_meanwhile.wait(60)
        return x

    options = {"threads": 2, "workers": 1, "batch_size": 4, "max_records_per_batch": 4}
    scored = results(score, {"x": range(40)}, prepare=prepare, returns="y:int64", **options)
    assert scored == {"y": list(range(40))}


@pytest.mark.parametrize(
    "function",
    [
        lambda attention_mask, input_ids: attention_mask.sum(1),
        lambda ids, mask: mask.sum(1),
        lambda input_ids: (input_ids != 0).sum(1),
        lambda input_ids, **others: others["attention_mask"].sum(1),
        lambda *_, **features: features["attention_mask"].sum(1),
        lambda features, **_: features["attention_mask"].sum(1),
    ],
)
def test_tokens_are_passed_as_the_signature_asks(tiny_model, function):
    scored = results(function, ["abc", None, "a" * 99], tokenizer=tiny_model, max_length=20)
    assert scored == {"output": [5, None, 20]}


def test_tokens_are_grouped_by_length_and_put_back_in_order(tiny_model):
    from tokenizers import BertWordPieceTokenizer

    random = np.random.default_rng(0)
    lengths = random.lognormal(3, 0.8, 3000).clip(1, 120).astype(int)
    texts = [" ".join(random.choice(list("abcdef"), length)) for length in lengths]
    masks = []

    def unpad(input_ids, attention_mask):
        masks.append(attention_mask)
        assert (input_ids[attention_mask == 0] == 0).all()
        return [ids[: mask.sum()] for ids, mask in zip(input_ids, attention_mask, strict=True)]

    reference = BertWordPieceTokenizer(str(tiny_model / "vocab.txt"))
    scored = results(unpad, texts, tokenizer=tiny_model, batch_tokens=1024)
    assert scored["output"] == [reference.encode(text).ids for text in texts]
    assert all(mask.mean() > 0.9 and mask.size <= 1024 for mask in masks)
    assert len(masks) < len(texts) / 5


def make_scaler(device, factor=2):
    return lambda x: x * factor


def test_a_model_pickles_as_its_factory():
    with (
        stoker.wrap(functools.partial(make_scaler, factor=3), returns="y", device="cpu") as model,
        pickle.loads(pickle.dumps(model)) as copy,
    ):
        assert copy.predict({"x": [2]})["y"].to_pylist() == [6]
        assert repr(copy) == "<stoker.Model 'test_wrap:make_scaler'>"


@pytest.mark.parametrize(
    ("factory", "devices"),
    [
        (lambda device: lambda x: [device] * len(x), "cuda:0,1"),
        (lambda size=1, *, device: lambda x: [device] * len(x), "cuda:0,1"),
        (lambda: lambda x: ["cuda:0"] * len(x), "cuda:0"),
    ],
)
def test_a_factory_is_called_for_each_device_that_it_can_be_told(monkeypatch, factory, devices):
    pretend_gpus(monkeypatch, 2)
    hide_frameworks(monkeypatch)
    with stoker.wrap(factory, batch_size=1) as model:
        used = set(model.predict({"x": range(50)})["output"].to_pylist())
    assert used == {f"cuda:{ordinal}" for ordinal in devices[5:].split(",")}
    with pytest.raises(stoker.DeviceError, match="sees 2 usable GPUs"):
        stoker.wrap(factory, device="cuda:2")
