"""Every kind of table that predict and stream take. It also runs beside the oldest pyarrow."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from api_support import assert_same_vectors, stoker

TEXTS = ["good", None, "NaN", "", "a text that is too long to fit inside a view", "null"]


class OnlyAStream:
    def __init__(self, table):
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def in_duckdb(table):
    import duckdb

    return duckdb.connect().from_arrow(table)


def with_missing(value):
    return [value if text is None else text for text in TEXTS]


SOURCES = {
    "list": lambda _: TEXTS,
    "tuple with NaN": lambda _: tuple(with_missing(float("nan"))),
    "generator of texts": lambda _: iter(TEXTS),
    "lists of texts": lambda _: [TEXTS[:1], TEXTS[1:2], [], TEXTS[2:]],
    "records": lambda table: table.to_pylist(),
    "dict": lambda table: table.to_pydict(),
    "numpy": lambda _: np.array(with_missing(np.nan), object),
    "table": lambda table: pa.concat_tables([table[:0], table[:1], table[1:]]),
    "batch": lambda table: table.to_batches()[0],
    "batches": lambda table: iter(table.to_batches(2)),
    "column": lambda table: table["text"],
    "dictionary": lambda table: table["text"].dictionary_encode(),
    "large strings": lambda table: table["text"].cast(pa.large_string()),
    "reader": lambda table: table.to_reader(2),
    "C stream": OnlyAStream,
    "pandas": lambda table: table.to_pandas(),
    "pandas NaN": lambda _: pd.DataFrame({"text": with_missing(np.nan)}, dtype=object),
    "pandas NA": lambda _: pd.Series(with_missing(pd.NA), dtype=object),
    "pandas string": lambda _: pd.Series(TEXTS, dtype="string"),
    "pandas category": lambda _: pd.Series(TEXTS, dtype="category"),
    "pandas chunks": lambda _: (
        pd.DataFrame({"text": [t], "n": [1]}) for t in with_missing(np.nan)
    ),
    "polars": lambda table: pl.DataFrame(table.to_pydict()),
    "polars series": lambda _: pl.Series(TEXTS),
    "polars lazy": lambda table: pl.LazyFrame(table.to_pydict()),
    "duckdb": in_duckdb,
}


@pytest.fixture(scope="module")
def expected(loaded_model, tmp_path_factory):
    """By way of files, which shares none of the conversions."""
    import json

    folder = tmp_path_factory.mktemp("expected")
    (folder / "in.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in TEXTS))
    loaded_model.run(folder / "in.jsonl", folder / "out.jsonl")
    rows = map(json.loads, (folder / "out.jsonl").read_text().splitlines())
    return np.float32([row.get("embedding") or [np.nan] * 32 for row in rows])


@pytest.fixture(params=["predict", "stream"])
def infer(request, loaded_model):
    if request.param == "predict":
        return loaded_model.predict
    return lambda data, **options: loaded_model.stream(data, **options).read_all()


@pytest.mark.parametrize("kind", SOURCES)
def test_source(infer, expected, kind):
    results = infer(SOURCES[kind](pa.table({"id": range(len(TEXTS)), "text": TEXTS})))
    results.validate(full=True)
    assert results["text"].to_pylist() == TEXTS
    assert results["inference_error"].null_count == len(TEXTS)
    assert_same_vectors(stoker.to_numpy(results), expected)


def test_hugging_face_datasets_follow_their_indices(infer, expected):
    import datasets

    dataset = datasets.Dataset.from_dict({"text": TEXTS})
    order = [4, 0, 0, 2]
    for data in [dataset.select(order), dataset.select(order).to_iterable_dataset()]:
        assert_same_vectors(stoker.to_numpy(infer(data)), expected[order])
    assert infer(dataset.select([])).column_names == ["text", "embedding", "inference_error"]
    with pytest.raises(stoker.UsageError, match="splits: train"):
        infer(datasets.DatasetDict(train=dataset))


@pytest.mark.parametrize(
    "data",
    [[], [None], [np.nan], pd.DataFrame({"text": []}), pd.Series([np.nan]), {"text": [None]}],
)
def test_no_text_at_all_gives_the_same_columns(infer, data):
    results = infer(data)
    assert results.num_rows == results["embedding"].null_count == len(results["text"])
    assert results.schema.types[1:] == [pa.list_(pa.float32()), pa.string()]


def test_an_empty_generator_has_the_columns_asked_for(infer):
    results = infer(iter([]), column="body", keep=["id"])
    assert (results.column_names, len(results)) == (["id", "embedding", "inference_error"], 0)


@pytest.mark.parametrize("keep", [None, ["n"]])
@pytest.mark.parametrize("index", [range(10, 16, 2), [7, 3, 5], ["c", "a", "b"]])
def test_a_pandas_index_comes_back(infer, index, keep):
    frame = pd.DataFrame({"n": [1, 2, 3], "text": ["x", "y", "z"]}, index=index)
    results = infer(frame, keep=keep).to_pandas()
    assert list(results.index) == list(index)
    assert list(results.columns) == [*(keep or frame.columns), "embedding", "inference_error"]


def test_a_pandas_column_that_is_not_kept_need_not_fit_arrow(infer):
    frame = pd.DataFrame({"text": ["a", "b"], "junk": [object(), 1]})
    assert infer(frame, column="text", keep=[]).num_rows == 2
    with pytest.raises(stoker.InputError, match="junk"):
        infer(frame, column="text")


def test_carried_columns_are_not_copied_or_changed(infer):
    table = pa.table(
        {
            "tweet": [{"text": "a"}, None],
            "kind": pa.array([1, 2]).dictionary_encode(),
            "when": pa.array([1, 2], pa.timestamp("ns", "Europe/Oslo")),
        },
        metadata={"origin": "here"},
    )
    results = infer(table, column="Tweet.text")
    assert results.select(table.column_names).equals(table, check_metadata=True)
    assert results["embedding"].is_valid().to_pylist() == [True, False]
    for name in ["kind", "when"]:
        given, returned = (t[name].chunk(0).buffers()[1].address for t in (table, results))
        assert given == returned


def test_a_slice_of_polars_strings_counts_only_its_own_bytes(tiny_model):
    frame = pl.DataFrame({"text": [f"{row:01000}" for row in range(4000)]})
    seen = []
    with stoker.load(tiny_model, trivial=True, memory_limit="1MiB") as model:
        assert model.predict(frame, on_stats=seen.append).num_rows == len(frame)
    assert seen[0]["peak_queued_bytes"] < 2 << 20


@pytest.mark.parametrize(
    ("data", "kind", "message"),
    [
        ("posts.csv", stoker.UsageError, "put a single text in a list"),
        (7, stoker.UsageError, "int is not a table"),
        ({"a", "b"}, stoker.UsageError, "set is not a table"),
        ([1, 2], stoker.UsageError, "no column of strings"),
        (["a", 2], stoker.InputError, "row 1 of 'text' is of type int"),
        (["a", None, "\ud83d"], stoker.InputError, "row 2 of 'text' is not valid Unicode"),
        (pd.DataFrame({"t": ["a", 2.5]}), stoker.InputError, "row 1 of 't' is of type float"),
        ({"text": "abc"}, stoker.InputError, "not a list of values"),
        ({"text": ["a"], "n": [1, 2]}, stoker.InputError, "'text' has 1, 'n' has 2"),
        ([["a"], [1]], stoker.InputError, r"\(text: int64\), but the input began with"),
        ([["a"], "b"], stoker.InputError, "stream of tables holds a str"),
    ],
)
def test_bad_data_is_named(infer, data, kind, message):
    with pytest.raises(kind, match=message):
        infer(data)


def test_two_columns_of_one_name_are_refused(infer):
    with pytest.raises(stoker.InputError, match='two columns named "text"'):
        infer(pa.table([["a"], ["b"]], names=["text", "text"]), column="text")
