"""A row that repeats another is given its results, and nothing else changes."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import stoker

LONG = "word " * 200
TEXTS = ["ferry", "Ferry", "ferry ", "", None, LONG, LONG + "but another ending", "bread"]


def test_repeats_change_neither_the_rows_nor_their_counts(run_stoker, tiny_model, tmp_path):
    texts = random.Random(0).choices(TEXTS, k=3000)
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet", row_group_size=500)

    def run(name, *flags):
        job = ["--model", tiny_model, "--input", tmp_path / "in.parquet", "--partitions", 5]
        files = ["--output", tmp_path / name, "--stats", tmp_path / "stats.json"]
        said = run_stoker("run", *job, *files, "--precision", "fp32", "--device", "cpu", *flags)
        stats = json.loads((tmp_path / "stats.json").read_text())
        return pq.read_table(tmp_path / name), stats, said.stderr

    table, stats, said = run("reused", "--report", tmp_path / "run.html")
    plain_table, plain_stats, _ = run("plain", "--no-reuse")
    assert table.equals(plain_table)
    repeats = len(texts) - texts.count(None) - (len(TEXTS) - 1)
    assert (stats["reused_rows"], plain_stats["reused_rows"]) == (repeats, 0)
    assert f"{repeats:,} repeated" in said
    assert f"or measured again: {repeats:,} rows" in (tmp_path / "run.html").read_text()
    for count in ["rows", "null_rows", "truncated_rows"]:
        assert stats[count] == plain_stats[count] > 0


@pytest.mark.parametrize(
    "layout", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int32(), pa.string())]
)
def test_every_layout_of_text(loaded_model, layout):
    texts = TEXTS * 3
    table = pa.table({"text": pa.array(texts).cast(layout)}).slice(1)
    expected = loaded_model.predict(texts[1:], reuse=False)["embedding"]
    assert loaded_model.predict(table)["embedding"].equals(expected)


def counting_model():
    """A function that describes each row, and the list of all that it has been given."""
    seen = []

    def describe(batch):
        rows = [repr(row) for row in batch.to_pylist()]
        seen.extend(rows)
        return {"described": pa.array(rows)}

    return stoker.wrap(lambda: describe, batch_format="arrow", returns=["described:string"]), seen


def test_a_function_sees_every_row_unless_it_opts_in():
    model, seen = counting_model()
    table = pa.table({"x": [1, 2, 1, 1]})
    model.predict(table)
    seen.clear()
    model.predict(table)
    assert len(seen) == 4
    seen.clear()
    model.predict(table, reuse=True)
    assert len(seen) == 2


@pytest.mark.parametrize(
    "columns",
    [
        {"a": ["ab", "a", "", "b"], "b": ["", "b", "ab", "a"]},
        {"a": [0.0, -0.0, 1.5]},
        {"a": [True, False]},
        {"a": [[1, 2], [1], [2], [], [None], [0], [1, None], [None, 1]]},
        {"a": [[[1], []], [[], [1]], [[1]], [None, [1]]]},
        {"a": [{"x": 1, "y": None}, {"x": None, "y": 1}, {"x": 1, "y": 1}]},
        {"a": pa.array([[1, 2], [2, 1]], pa.list_(pa.int8(), 2))},
    ],
    ids=str,
)
def test_rows_that_are_nearly_alike_are_told_apart(columns):
    model, seen = counting_model()
    once = pa.table(columns)
    table = pa.concat_tables([once] * 3).combine_chunks().slice(1)
    model.predict(once)
    seen.clear()
    results = model.predict(table, reuse=True)
    assert results["described"].to_pylist() == [repr(row) for row in table.to_pylist()]
    assert len(seen) == once.num_rows
