"""What predict and stream do with the values, the buffers and the number of a source's rows."""

import datetime as dt
import gc
import io
import itertools
import os
import pickle
import shutil
import sys
import traceback
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from api_support import stoker, wait_until
from PIL import Image

ESCAPE = "\x1b[2J"
NOON = dt.datetime(2020, 1, 1, 12)


@pytest.fixture(params=["predict", "stream"])
def infer(request):
    if request.param == "predict":
        return lambda model, data, **options: model.predict(data, **options)
    return lambda model, data, **options: model.stream(data, **options).read_all()


@pytest.fixture(scope="module")
def identity():
    with stoker.wrap(lambda: lambda x: x, column="x", returns="y:int64") as model:
        yield model


def refilled(wrap):
    buffer = np.zeros(2, np.int64)
    for first in range(0, 40, 2):
        buffer[:] = [first, first + 1]
        yield wrap(buffer)


def one_dict():
    row = {}
    for number in range(40):
        row["x"] = number
        yield row


REUSING_SOURCES = {
    "numpy": lambda: refilled(lambda buffer: buffer),
    "pandas": lambda: refilled(lambda buffer: pd.DataFrame({"x": buffer}, copy=False)),
    "polars": lambda: refilled(lambda buffer: pl.DataFrame({"x": buffer})),
    "tables": lambda: refilled(lambda buffer: pa.table({"x": buffer})),
    "reader": lambda: pa.RecordBatchReader.from_batches(
        pa.schema({"x": pa.int64()}), refilled(lambda buffer: pa.record_batch([buffer], ["x"]))
    ),
    "dict": one_dict,
}


@pytest.mark.parametrize("kind", REUSING_SOURCES)
def test_a_source_may_refill_its_buffer(infer, identity, kind):
    results = infer(identity, REUSING_SOURCES[kind]())
    assert results["x"].to_pylist() == results["y"].to_pylist() == list(range(40))


def encoded(buffer):
    return pa.DictionaryArray.from_arrays([0, 1], pa.array(buffer))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda buffer: pa.FixedShapeTensorArray.from_numpy_ndarray(buffer.reshape(2, 1)),
        encoded,
        lambda buffer: pa.ListArray.from_arrays([0, 1, 2], encoded(buffer)),
    ],
)
def test_a_refilled_buffer_within_another_type(infer, identity, wrap):
    results = infer(identity, refilled(lambda buffer: pa.table({"x": [0, 0], "z": wrap(buffer)})))
    assert np.ravel(results["z"].to_pylist()).tolist() == list(range(40))


def test_a_row_may_hold_a_refilled_array(infer, loaded_model):
    results = infer(loaded_model, refilled(lambda buffer: {"text": "a", "pair": buffer}))
    assert results["pair"].to_pylist() == np.arange(40).reshape(20, 2).tolist()


def test_results_outlast_the_callers_array(infer, identity):
    results = pa.concat_tables(refilled(lambda buffer: infer(identity, {"x": buffer})))
    assert results["x"].to_pylist() == list(range(40))


@pytest.mark.parametrize("form", [dict, lambda columns: pd.DataFrame(columns, dtype=object)])
@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, True], "booleans are mixed with numbers"),
        ([NOON.date(), NOON], "dates are mixed with times"),
        ([NOON, 5], "numbers are mixed with times"),
        ([NOON, NOON.replace(tzinfo=dt.timezone.utc)], "would lose its time zone"),
        ([None, pd.Timestamp(1)], "would lose its nanoseconds"),
        (["a", b"b"], "texts are mixed with bytes"),
        ([{"a": [0.5]}, {"a": [False]}], "under the key 'a', booleans"),
    ],
)
def test_values_that_one_type_would_change(loaded_model, form, values, message):
    with pytest.raises(stoker.InputError, match=f"'extra' fits no one type: .*{message}"):
        loaded_model.predict(form({"text": ["a", "b"], "extra": values}), column="text")


def test_values_that_fit_one_type_are_carried(loaded_model):
    columns = {
        "number": [1, 2.5, None],
        "when": [NOON, pd.NaT, float("nan")],
        "hash": np.array([b"a\0b", b"c", b"d"]),
        "record": [{"a": 1}, {"b": "x"}, None],
    }
    results = loaded_model.predict({"text": iter("abc"), **columns}, column="text")
    assert results.select(list(columns)).to_pydict() == {
        "number": [1, 2.5, None],
        "when": [NOON, None, None],
        "hash": [b"a\0b", b"c", b"d"],
        "record": [{"a": 1, "b": None}, {"a": None, "b": "x"}, None],
    }


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"text": {"label": "the text"}}, "is a dict, not a list"),
        ({"text": {"a", "b"}, "id": [1, 2]}, "is a set, not a list"),
        ({"text": ["a"], 1: [1], "1": [2]}, "have the same name"),
        ({"text": pd.Series(["a", "b"]), "id": pd.Series([1, 0], [1, 0])}, "different orders"),
        (pl.DataFrame({"text": ["a"], "it": [object()]}), "holds Python objects"),
    ],
)
def test_columns_that_would_be_misread(loaded_model, data, message):
    with pytest.raises(stoker.InputError, match=message):
        loaded_model.predict(data)


@pytest.mark.parametrize("late", [{"new": 1}, {"more": {"a": 1, "new": 2}}, {"x": 0.5}])
def test_a_later_row_that_the_columns_cannot_hold(infer, identity, late):
    row = {"x": 1, "more": {"a": 1}}
    with pytest.raises(stoker.InputError, match="but the input began with"):
        infer(identity, itertools.chain([row] * 2000, [row | late]))


def test_a_list_of_rows_has_the_keys_of_all(identity):
    results = identity.predict([*[{"x": 1}] * 2000, {"x": 2, "new": "kept"}])
    assert results["new"].to_pylist() == [*[None] * 2000, "kept"]


def test_a_pandas_index_is_in_every_batch(tiny_model):
    frame = pd.DataFrame({"text": list("abcdef")}, index=pd.RangeIndex(10, 22, 2))
    labelled = frame.set_axis(list("uvwxyz"))
    with stoker.load(tiny_model, trivial=True, max_records_per_batch=2, column="text") as model:
        for data, expected in [(frame, frame), ([labelled[:3], labelled[3:]], labelled)]:
            batches = [batch.to_pandas() for batch in model.stream(data)]
            assert list(pd.concat(batches).index) == list(expected.index)
        assert model.predict(frame.rename_axis("id"))["id"].to_pylist() == list(frame.index)


@pytest.mark.parametrize("labels", [["a", "b", "c", "d"], ["a", 1, 2, 3], ["a", "b", "c", 1]])
def test_the_index_of_chunks_is_kept_whatever_keep_says(infer, identity, labels):
    frame = pd.DataFrame({"x": range(4), "k": range(4)}, index=labels)
    results = infer(identity, iter([frame[:2], frame[2:]]), keep=["k"]).to_pandas()
    assert list(results.index) == list(map(str, labels))
    assert list(results.columns) == ["k", "y", "inference_error"]


def test_a_pillow_image_of_16_bits_is_not_clipped():
    levels = np.array([[0, 300, 65535]], np.uint16)
    with stoker.wrap(lambda: lambda batch: [0], batch_format="arrow") as model:
        file = model.predict([Image.fromarray(levels)])[0][0].as_py()
        assert np.array(Image.open(io.BytesIO(file))).tolist() == levels.tolist()
        for unscaled in [np.int32, np.float32]:
            with pytest.raises(stoker.InputError, match="does not say which value is white"):
                model.predict([Image.fromarray(levels.astype(unscaled))])


@pytest.mark.parametrize("limit", [0, 3, 100])
@pytest.mark.parametrize(
    "form",
    [
        lambda table: table,
        pa.Table.to_pylist,
        pa.Table.to_pydict,
        pa.Table.to_pandas,
        lambda table: table.to_reader(2),
        lambda table: table.to_batches(2),
        lambda table: pl.LazyFrame(table.to_pydict()),
    ],
)
def test_limit_takes_the_first_rows(infer, identity, form, limit):
    results = infer(identity, form(pa.table({"x": range(10)})), limit=limit)
    assert results["y"].to_pylist() == list(range(10))[:limit]


def test_limit_pulls_no_more_than_it_needs(infer, identity):
    rows, chunks = itertools.count(), itertools.count()
    assert infer(identity, ({"x": row} for row in rows), limit=5).num_rows == 5
    assert infer(identity, ([chunk] * 2 for chunk in chunks), limit=4).num_rows == 4
    assert (next(rows), next(chunks)) == (5, 2)


def test_the_rows_before_a_sources_exception_come_first(identity):
    reader, rows = identity.stream({"x": 6 // n} for n in (3, 2, 1, 0)), []
    with pytest.raises(ZeroDivisionError):
        rows.extend(batch["y"].to_pylist() for batch in reader)
    assert [*itertools.chain(*rows)] == [2, 3, 6]


def stop(*_):
    raise StopIteration


@pytest.mark.parametrize("returns", [None, "y:int64"])
@pytest.mark.parametrize(("function", "prepare"), [(stop, None), (lambda x: x, stop)])
def test_stop_iteration_is_not_the_end(infer, function, prepare, returns):
    model = stoker.wrap(lambda: function, prepare=prepare, returns=returns)
    with model, pytest.raises(RuntimeError, match="raised StopIteration") as raised:
        list(map(infer, [model], [{"x": [1]}]))
    assert isinstance(raised.value.__cause__, StopIteration)


def test_stop_iteration_in_a_chunk_or_in_on_stats(infer, identity):
    chunk = type("Chunk", (), {"__arrow_c_stream__": stop})()
    for data, on_stats in [([[1], chunk], None), ([1], stop)]:
        with pytest.raises(RuntimeError, match="raised StopIteration"):
            infer(identity, data, on_stats=on_stats)


@pytest.mark.parametrize("ending", ["model fails", "source fails", "predict fails", "dropped"])
def test_a_call_that_did_not_end_well_lets_go_of_its_model(ending):
    made, readers = weakref.WeakSet(), []

    def make():
        made.add(function := lambda x: x if "source" in ending or ending == "dropped" else 1 / 0)
        return function

    def use():
        model = stoker.wrap(make, returns="y:int64")
        source = ([1 // n] for n in (1, 1, 0))
        if ending == "dropped":
            return model.stream(itertools.repeat([1])).read_next_batch()
        if ending == "predict fails":
            with pytest.raises(ZeroDivisionError):
                model.predict([1])
            return None
        readers.append(model.stream(source))
        with pytest.raises(ZeroDivisionError):
            readers[0].read_all()
        with pytest.raises(stoker.Error, match="the stream failed"):
            readers[0].read_all()

    use()
    wait_until(lambda: (gc.collect(), not made)[1])


def test_an_escape_is_spelled_out(loaded_model, tmp_path, caplog):
    def quote(x):
        raise ValueError(f"cannot read {x[0]}")

    with stoker.wrap(lambda: quote, returns="y:int64") as own:
        own.predict([ESCAPE], max_errors="100%")
        for call in [
            lambda: own.predict([ESCAPE]),
            lambda: own.predict([ESCAPE], max_errors=0),
            lambda: loaded_model.predict({ESCAPE: ["a"]}, column="absent"),
            lambda: loaded_model.run(tmp_path / f"{ESCAPE}.csv", tmp_path / "out"),
            lambda: stoker.load(tmp_path / ESCAPE),
        ]:
            with pytest.raises((ValueError, stoker.Error), match=r"\\x1b") as raised:
                call()
            assert "\x1b" not in str(raised.value)
    assert r"cannot read \x1b[2J" in caplog.messages[0]


class Quoting(Exception):
    def __str__(self):
        return self.row


def having(error, **attributes):
    for name, value in attributes.items():
        setattr(error, name, value)
    return error


QUOTING_ERRORS = [
    (lambda row: OSError(2, row), FileNotFoundError),
    (lambda row: TypeError(ValueError(row)), TypeError),
    (lambda row: SyntaxError(row, ("file", 1, 1, row)), SyntaxError),
    (lambda row: having(ValueError(), __notes__=[row]), ValueError),
    (lambda row: having(KeyError(), __cause__=OSError(2, row)), KeyError),
    (lambda row: having(Quoting(), row=row), Quoting),
    (lambda row: type("Closed", (Exception,), {"__str__": lambda _: row})(), RuntimeError),
]
if sys.version_info >= (3, 11):
    GROUP = ExceptionGroup  # noqa: F821
    QUOTING_ERRORS += [(lambda row: GROUP("some", [ValueError(row)]), GROUP)]


@pytest.mark.parametrize(("make", "kind"), QUOTING_ERRORS)
def test_no_escape_reaches_a_traceback(make, kind):
    def quote(x):
        raise make(x[0])

    with stoker.wrap(lambda: quote) as model, pytest.raises(kind) as raised:
        model.predict([ESCAPE])
    assert "\x1b" not in "".join(traceback.format_exception(raised.value))


def test_a_model_pickles_after_chmod_and_ln(tiny_model, tmp_path):
    weights = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    with stoker.load(weights.parent, trivial=True) as model:
        pickled = pickle.dumps(model)
        weights.chmod(0o400)
        assert pickle.dumps(model) == pickled
        os.link(weights, tmp_path / "link")
        assert pickle.dumps(model) == pickled


def test_a_pickle_stands_for_one_version_of_the_weights(tiny_model, tmp_path):
    weights = shutil.copytree(tiny_model, tmp_path / "model") / "model.safetensors"
    with stoker.load(weights.parent, trivial=True) as model:
        pickled = pickle.dumps(model)
        weights.touch()
        pickle.loads(pickled).close()
        weights.write_bytes(weights.read_bytes()[:-4] + bytes(4))
        with pytest.raises(stoker.ModelError, match=r"model\.safetensors has changed"):
            pickle.dumps(model)
    with pytest.raises(stoker.ModelError, match="not the model that was pickled"):
        pickle.loads(pickled)
