"""Rows that are only rewritten take their stored results, and failed ones are tried again."""

import datetime
import decimal
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import run_script, stoker
from cluster_support import EXACT, task_case
from incremental_support import (
    Shouter,
    assert_as_from_scratch,
    computed_rows,
    post,
    posts,
    rows_in,
    shouted,
    texts,
    write,
)


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shouter()


@pytest.mark.parametrize("keep", [None, ["id"], []])
def test_compaction_into_another_format_and_order(job, keep):
    for first in range(0, 40, 10):
        write(f"in/{first}.jsonl", posts(range(first, first + 10)))
    job.update(keep=keep)
    rows = [*posts(range(2, 41)), post(5), {"id": 50, "text": "post 6"}]
    random.Random(0).shuffle(rows)
    shutil.rmtree("in")
    schema = pa.schema({"id": pa.int64(), "text": pa.dictionary(pa.int8(), pa.large_string())})
    write("in/all.parquet", pa.Table.from_pylist(rows, schema))
    assert job.update(keep=keep, missing_files="drop") == texts([40])
    assert_as_from_scratch(job.model, keep=keep)


def test_a_shuffle_of_more_results_than_are_cached_reads_them_twice_at_most():
    """512 MB of results, of which every batch needs some from each row group."""
    script = """
        import os, numpy as np, pyarrow as pa, pyarrow.parquet as pq, stoker

        def figure(file, name):
            return int(open(f"/proc/self/{file}").read().split(name)[1].split()[0])

        def widen(ids):
            computed.append(len(ids))
            return np.repeat(ids.astype("f4")[:, None], 4000, axis=1)

        computed, ids = [], np.arange(32_000)
        model = stoker.wrap(lambda: widen, columns=["id"], returns="wide", version=1, threads=2,
                            reuse=False, memory_limit="32MiB")
        pq.write_table(pa.table({"id": ids}), "in.parquet")
        model.run("in.parquet", "out", incremental=True)
        computed.clear()
        np.random.default_rng(0).shuffle(ids)
        pq.write_table(pa.table({"id": ids}), "in.parquet")
        read, peak = figure("io", "rchar:"), figure("status", "VmHWM:")
        model.run("in.parquet", "out", incremental=True)
        print(sum(computed), figure("io", "rchar:") - read, figure("status", "VmHWM:") - peak)
    """
    computed, read, more_kib = map(int, run_script(script).stdout.split())
    stored = sum(part.stat().st_size for part in Path("out").glob("part-*"))
    assert computed <= 32  # The sample that shows a function's columns.
    assert read < 3 * stored  # Each row group twice, and its footer with it.
    assert more_kib * 1024 < 0.75 * stored  # It levels off at about 250 MB.
    seen = []
    for part in Path("out").glob("part-*"):
        for batch in pq.ParquetFile(part).iter_batches(1000):
            wide = batch["wide"].flatten().to_numpy().reshape(len(batch), -1)
            assert (wide == batch["id"].to_numpy()[:, None]).all()
            seen += batch["id"].to_pylist()
    assert sorted(seen) == list(range(32_000))
    shutil.rmtree("out")


def assert_results_survive(model, table, **options):
    """Through a rewrite of their own file, and of the parts that they share with such a file."""
    options = {"incremental": True, "partitions": 1, **options}
    write("in/a.parquet", table.slice(0, 3))
    write("in/b.parquet", table.slice(3, len(table) - 4))
    model.run("in", "out", **options)
    write("in/b.parquet", table.take(list(range(len(table) - 1, 2, -1))))
    stats = model.run("in", "out", **options)
    assert (stats["rows"], computed_rows(stats)) == (len(table), 1)
    assert_as_from_scratch(model, **options | {"incremental": False})


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("ner", {}),
        ("rerank", {}),
        ("zero-shot", {"logits": True}),
        ("zero-shot", {"task": "classify", "labels_file": None, "logits": True}),
        ("zero-shot", {"task": "classify", "labels_file": None, "long": "window", "max_length": 8}),
        ("embed", {"long": "window", "max_length": 8}),
    ],
)
def test_every_tasks_results(task, options, tiny_model, tmp_path):
    folder, table, usual = task_case("ner" if task == "embed" else task, tmp_path, tiny_model)
    if task == "embed":
        folder, usual = tiny_model, {"column": "text", **EXACT}
    with stoker.load(folder, reuse=False, **usual | options) as model:
        assert_results_survive(model, table)


def test_a_pair_is_known_by_both_of_its_texts(tiny_model, tmp_path):
    folder, _, options = task_case("rerank", tmp_path, tiny_model)
    with stoker.load(folder, **options) as model:
        for pairs in [[("ab", "c")], [("ab", "c"), ("a", "bc"), ("c", "ab"), ("ab", "d")]]:
            write("in/a.jsonl", [{"text": text, "passage": passage} for text, passage in pairs])
            stats = model.run("in", "out", incremental=True)
        assert computed_rows(stats) == 3
        assert_as_from_scratch(model)


ODD_RESULTS = {
    "half": (pa.float16(), np.float16),
    "small": (pa.uint8(), int),
    "flag": (pa.bool_(), lambda n: n % 2 == 0),
    "amount": (pa.decimal128(9, 2), decimal.Decimal),
    "at": (pa.timestamp("s", "Asia/Tokyo"), int),
    "day": (pa.date64(), lambda n: datetime.date(2020, 1, n + 1)),
    "clock": (pa.time32("s"), int),
    "span": (pa.duration("s"), int),
    "raw": (pa.large_binary(), bytes),
    "pair": (pa.binary(2), lambda n: bytes([n, n])),
    "label": (pa.dictionary(pa.int8(), pa.string()), str),
    "grid": (pa.list_(pa.list_(pa.int16(), 2), 2), lambda n: [[n, 1], [2, 3]]),
    "counts": (pa.map_(pa.string(), pa.int32()), lambda n: [("n", n)]),
    "spans": (pa.large_list(pa.struct({"at": pa.int8()})), lambda n: [{"at": n}, None][: n % 3]),
}


@pytest.mark.parametrize("name", ODD_RESULTS)
def test_a_functions_odd_types(name):
    kind, value = ODD_RESULTS[name]

    def function(batch):
        return {name: pa.array([value(n) for n in batch["id"].to_pylist()], kind)}

    options = {"columns": ["id"], "batch_format": "arrow", "version": 1, "reuse": False}
    with stoker.wrap(lambda: function, **options) as model:
        assert_results_survive(model, pa.table({"id": [0, None, 2, 3, None, 5, 6, 7]}))


@pytest.mark.parametrize("keep", [None, []])
def test_a_list_is_the_same_input_in_json_and_in_parquet(keep):
    rows = [{"values": [number, 1]} for number in range(3)]
    options = {"columns": ["values"], "returns": {"total": "int64"}, "version": 1, "keep": keep}
    with stoker.wrap(lambda: lambda values: values.sum(axis=1), **options) as model:
        for name, computed in [("a.jsonl", 3), ("a.parquet", 0)]:
            stats = model.run(write(name, rows), "out", incremental=True, missing_files="drop")
            assert computed_rows(stats) == computed
    assert sorted(row["total"] for row in rows_in()) == [1, 2, 3]


def test_null_and_unreadable_rows(job):
    lines = '{"id": 0, "text": null}\n{"id": 1, "text": "post 1"}\n{"id": 2, "te\n{"id": 3}\n'
    write("in/a.jsonl", lines)
    write("in/b.jsonl", lines)
    options = {"max_errors": "100%", "partitions": 1, "part_rows": 100}
    job.update(**options)
    assert job.update(**options) == []
    assert job.stats["rows"] == 0

    write("in/b.jsonl", lines.replace('"te\n', '"text": "post 2"}\n'))
    assert job.update(**options) == texts([2])
    assert sum(row["inference_error"] is not None for row in rows_in()) == 1
    assert_as_from_scratch(job.model, **options)


def test_old_failures_do_not_count_against_a_later_run(job):
    write("in/a.jsonl", '{"id": 0, "text": "post 0"}\nbroken\n')
    write("in/b.jsonl", posts([1]))
    job.update(max_errors=1, partitions=1)
    write("in/b.jsonl", posts([2]))
    assert job.update(max_errors=0) == texts([2])
    assert stoker.status("out")["failed_rows"] == 1


@pytest.mark.parametrize("is_cleared", [False, True])
def test_a_row_on_which_the_function_raised_once(job, is_cleared):
    write("in/a.jsonl", posts(range(6)))
    job.failing = {"post 4"}
    assert job.update(max_errors=1) == texts([0, 1, 2, 3, 5])
    assert "no answer" in rows_in()[4]["inference_error"]
    job.failing = set()
    if is_cleared:
        Path("in/a.jsonl").unlink()
    assert job.update(missing_files="keep") == texts([4])
    assert rows_in() == shouted(posts(range(6)))
    job.update()
    assert job.stats["rows"] == 0


@pytest.mark.parametrize("is_cleared", [False, True])
def test_a_row_on_which_it_always_raises_is_given_up(job, is_cleared):
    write("in/a.jsonl", posts(range(3)))
    job.failing = {"post 1"}
    job.update(max_errors=1)
    first = rows_in()
    if is_cleared:
        Path("in/a.jsonl").unlink()
    failures = []
    for _ in range(5):
        assert job.update(max_errors=1, missing_files="keep") == []
        failures.append(job.stats["failed_rows"])
    assert failures == [1, 1, 1, 0, 0]
    assert rows_in() == first


def test_a_run_that_the_function_ends_loses_nothing(job):
    write("in/a.jsonl", posts(range(6)))
    job.update()
    write("in/a.jsonl", posts(range(3, 9)))
    job.failing = {"post 8"}
    with pytest.raises(TimeoutError):
        job.update()
    job.failing = set()
    assert set(job.update()) <= set(texts([6, 7, 8]))
    assert rows_in() == shouted(posts(range(3, 9)))
