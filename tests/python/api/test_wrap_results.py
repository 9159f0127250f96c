"""A function's results are kept as it gave them, or the job ends."""

import datetime as dt
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from api_support import stoker

ROWS = {"x": list(range(200))}
NOON = dt.datetime(2020, 1, 1, 12)


def predict(function, data=ROWS, **options):
    with stoker.wrap(lambda: function, **options) as model:
        return model.predict(data).column(1).to_pylist()


@pytest.mark.parametrize(
    ("value", "kind", "message"),
    [
        (1001, "bool", "1001 would become true"),
        (0.5, "bool", "0.5 would become true"),
        ([0, 2], "list<bool>", "2 would become true"),
        (1.5, "int64", "1.5"),
        (float("nan"), "int64", "nan"),
        (300, "int8", "300"),
        (-1, "uint32", "-1"),
        (1e300, "float32", "would become inf"),
        ([1, -1e39], "list<float32>", "would become -inf"),
        ("007", "int64", "007 would become 7"),
        (NOON, "date32[day]", "would become 2020-01-01"),
    ],
)
def test_a_declared_type_that_would_change_a_value(value, kind, message):
    with pytest.raises(stoker.ModelError, match=f"'ok' of .* does not fit .*{message}"):
        predict(lambda x: [value] * len(x), returns={"ok": kind})


@pytest.mark.parametrize(
    ("value", "kind", "expected"),
    [
        (1, "bool", True),
        (True, "int8", 1),
        (-0.0, "int32", 0),
        (0.1, "float32", float(np.float32(0.1))),
        (float("inf"), "float32", float("inf")),
        (7, "string", "7"),
        ([], "list<bool>", []),
    ],
)
def test_a_declared_type_that_holds_a_value(value, kind, expected):
    assert predict(lambda x: [value, None], {"x": [0, 1]}, returns={"y": kind}) == [expected, None]


def changing(first, later):
    return predict(lambda x: {"y": [later if x[0] >= 100 else first] * len(x)}, batch_size=10)


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        (True, 1, "int64 would become bool"),
        ("a", 5, "int64 would become string"),
        (5, "6", "string would become int64"),
        (np.float32([1]), [0.1], "0.1 would become"),
        ({"a": 1}, {"a": 1, "b": 2}, "the key 'b' would be dropped"),
        ([{"a": {"b": 1}}], [{"a": {"b": 1, "c": 2}}], "the key 'c' would be dropped"),
        (NOON, NOON.replace(tzinfo=dt.timezone.utc), "tz=UTC"),
    ],
)
def test_a_later_result_that_the_first_ones_type_would_change(first, later, message):
    with pytest.raises(stoker.ModelError, match=message):
        changing(first, later)


def test_a_later_result_that_the_first_ones_type_holds():
    assert changing(0.5, 2)[-1] == 2
    assert changing(np.datetime64(NOON, "ns"), np.datetime64(NOON, "us")) == [NOON] * 200
    assert changing({"a": 1, "b": "x"}, {"b": "y", "a": 2})[-1] == {"a": 2, "b": "y"}
    assert changing({"a": 1, "b": "x"}, {"a": None})[-1] == {"a": None, "b": None}


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ([0.5, True], "booleans are mixed with numbers"),
        (pd.DataFrame([[1, 2]] * 2, columns=["a", "a"]), "two results named 'a'"),
        (pd.DataFrame({"a": [2, 1]}).sort_values("a"), "rows in another order"),
    ],
)
def test_results_that_would_be_misread(output, message):
    with pytest.raises(stoker.ModelError, match=message):
        predict(lambda x: output, {"x": [0, 1]})


@pytest.mark.parametrize(
    "output",
    [
        np.ma.array([2**53 + 1, 5], mask=[False, True]),
        pd.Series([2**53 + 1, None], dtype="Int64"),
        pd.array([2**53 + 1, None], dtype="Int64"),
        pd.Index([2**53 + 1, None], dtype="Int64"),
        list(np.ma.array([2**53 + 1, 5], mask=[False, True])),
        pl.Series([2**53 + 1, None]),
        pl.DataFrame({"a": [2**53 + 1, None], "b": [0.5, 1.5]}),
    ],
)
def test_a_missing_result_is_null(output):
    assert predict(lambda x: output, {"x": [0, 1]}) == [2**53 + 1, None]


def test_a_missing_value_within_a_row_is_null():
    rows = list(np.ma.array([[1, 2], [3, 4]], np.float32, mask=[[0, 1], [0, 0]]))
    assert predict(lambda x: rows, {"x": [0, 1]}) == [[1, None], [3, 4]]


@pytest.mark.parametrize("in_prepare", [False, True])
def test_a_lookup_is_told_from_sorted_rows(in_prepare):
    def results(function):
        if not in_prepare:
            return predict(function, {"x": [5, -1]})
        options = {"prepare": lambda rows: function(rows["x"].to_numpy())}
        return predict(lambda x: x, {"x": [5, -1]}, **options)

    assert results(lambda x: pd.Series(["neg", "pos"])[(x > 0).astype(int)]) == ["pos", "neg"]
    with pytest.raises(stoker.ModelError, match="rows in another order"):
        results(lambda x: pd.Series(x).sort_values())


def refilling(wrap=lambda values: values):
    buffer = np.zeros(len(ROWS["x"]), np.int64)

    def function(x):
        buffer[: len(x)] = x
        time.sleep(0.001)
        return wrap(buffer[: len(x)])

    return function


@pytest.mark.parametrize("wrap", [pa.array, lambda values: pa.table({"y": values})])
def test_a_function_may_refill_the_buffer_of_an_arrow_result(wrap):
    assert predict(refilling(wrap), batch_size=5) == ROWS["x"]


def test_calls_that_share_a_buffer_run_one_at_a_time(caplog):
    assert predict(refilling(), batch_size=5, lanes=4, threads=4) == ROWS["x"]
    assert caplog.text.count("its lanes run one at a time") == 1

    fill = refilling()
    options = {"workers": 4, "threads": 4, "max_records_per_batch": 5}
    assert predict(lambda x: x, prepare=lambda rows: fill(rows["x"]), **options) == ROWS["x"]


CONTAINERS = {
    "arrow": pa.array,
    "table": lambda values: pa.table({"y": values}),
    "series": lambda values: pd.Series(values, copy=False),
    "frame": lambda values: pd.DataFrame({"y": values}, copy=False),
    "polars": lambda values: pl.DataFrame({"y": values}),
    "rows": lambda values: list(values[:, None]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_shared_buffer_is_found_in_any_container(kind):
    options = {"threads": 4, "returns": "y:list<int64>" if kind == "rows" else "y:int64"}
    results = predict(refilling(CONTAINERS[kind]), batch_size=5, lanes=4, **options)
    assert np.ravel(results).tolist() == ROWS["x"]

    fill = refilling(CONTAINERS[kind])
    options |= {"prepare": lambda rows: fill(rows["x"]), "workers": 4, "max_records_per_batch": 5}
    assert np.ravel(predict(lambda x: x, **options)).tolist() == ROWS["x"]


@pytest.mark.parametrize("kind", CONTAINERS)
def test_new_memory_in_any_container_lets_calls_overlap(kind, caplog):
    def function(x):
        time.sleep(0.001)
        return CONTAINERS[kind](x + 0)

    assert np.ravel(predict(function, batch_size=5, lanes=4, threads=4)).tolist() == ROWS["x"]
    assert "one at a time" not in caplog.text


def test_other_calls_overlap():
    both = threading.Barrier(2, timeout=60)

    def meet(x):
        both.wait()
        return x

    options = {"returns": "y:int64", "batch_size": 1, "lanes": 2, "threads": 2}
    assert predict(meet, {"x": range(2)}, **options) == [0, 1]


def test_a_mapped_file_that_is_overwritten_ends_the_job(tmp_path):
    file = tmp_path / "weights.npy"
    np.save(file, np.arange(200))

    def make():
        weights = np.load(file, mmap_mode="r")
        return lambda x: weights[x]

    with stoker.wrap(make) as model:
        assert model.predict(ROWS)["output"].to_pylist() == ROWS["x"]
        np.save(file, np.arange(1, 300))
        with pytest.raises(stoker.ModelError, match=r"weights\.npy was overwritten"):
            model.predict(ROWS)
