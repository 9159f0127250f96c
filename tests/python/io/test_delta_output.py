"""`--output-format delta`, in a table that only stoker writes."""

import datetime
import signal
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import assert_same_vectors, stoker
from daily_job import DailyJob, delta_rows, logged_files, posts, scored
from numbered_job import job_arguments, numbered_lines, start, wait_until


@pytest.fixture
def job(tmp_path):
    return DailyJob(tmp_path, output_format="delta")


def parts_in(folder):
    return sorted(map(str, folder.rglob("part-*.parquet")))


def ids_in(folder, version=None):
    return [row["id"] for row in delta_rows(folder, version)]


def test_each_run_is_one_version_of_our_own_parts(job):
    first = job.put("a", posts(range(25)))
    job.options["part_rows"] = 10
    job.run()
    second = job.put("b", posts(range(25, 30)))
    job.run(output_format=None)  # The table says what it is.
    assert len(job.computed) == 5
    assert logged_files(job.output) == parts_in(job.output)

    assert (job.run()["rows"], job.table().version()) == (0, 1)
    edited = job.put("a", posts(range(5, 12)))
    job.run()
    assert not job.computed
    versions = [scored(first), scored(first, second), scored(edited, second)]
    assert [delta_rows(job.output, version) for version in range(3)] == versions
    assert job.table().version() == 2

    with pytest.raises(stoker.OutputError, match="is a Delta table and stays so"):
        job.run(output_format="parquet")


def test_every_reader_gets_the_vectors(loaded_model, tmp_path):
    rows, output = posts(range(20)), tmp_path / "out"
    pq.write_table(rows, tmp_path / "in.parquet")
    loaded_model.run(tmp_path / "in.parquet", output, output_format="delta", part_rows=8)
    files = logged_files(output)
    for table in [
        pa.Table.from_pylist(delta_rows(output)),
        pl.read_delta(str(output)).to_arrow(),
        pa.table(duckdb.read_parquet(files)),
        pq.read_table(files),
    ]:
        vectors = table.sort_by("id")["embedding"].cast(pa.list_(pa.float32()))
        expected = stoker.to_numpy(loaded_model.predict(rows))
        assert_same_vectors(stoker.to_numpy(pa.table({"embedding": vectors})), expected)


def test_overwrite_shows_the_old_rows_until_it_has_all_the_new(job):
    old = job.put("a", posts(range(10)))
    job.run()
    new = job.put("a", posts(range(100, 160), extra=["x"] * 60))
    seen = []
    job.on_batch = lambda _: seen.append(job.rows())
    job.run(overwrite=True, incremental=False, part_rows=10)
    assert seen
    assert all(rows == scored(old) for rows in seen)
    assert (job.rows(), job.table().version()) == (scored(new), 1)
    assert delta_rows(job.output, 0) == scored(old)


@pytest.mark.parametrize("flags", [[], ["--overwrite", "--partition-by", "day"]])
def test_a_killed_run_keeps_its_parts_and_the_old_version(
    flags, stoker_command, tiny_model, tmp_path
):
    job = DailyJob(tmp_path)
    job.put("a", posts([0], day=["x"]))
    options = {"column": "text", "trivial": True, "output_format": "delta", "incremental": True}
    options["part_rows"] = 10
    stoker.run(tiny_model, job.input, job.output, **options)
    job.put("b", posts(range(1, 3000), day=["y"] * 2999))

    flags = [*flags, "--incremental", "--part-rows", 10]
    process = start(stoker_command, job_arguments(tiny_model, job.input, job.output, *flags))
    wait_until(lambda: len(parts_in(job.output)) > 4, process)
    process.kill()
    process.communicate()
    assert (process.returncode, ids_in(job.output)) == (-signal.SIGKILL, [0])

    finished = parts_in(job.output)
    again = {"overwrite": True, "partition_by": ["day"]} if "--overwrite" in flags else {}
    stats = stoker.run(tiny_model, job.input, job.output, **options, **again)
    assert stats["resumed_rows"] >= 30
    assert stats["rows"] + stats["resumed_rows"] == 3000
    assert set(finished) <= set(parts_in(job.output))
    assert (ids_in(job.output), job.table().version()) == (list(range(3000)), 1)


def test_two_processes_at_once_add_each_row_once(stoker_command, tiny_model, job):
    job.put("a", posts(range(1000)))
    flags = ["--incremental", "--output-format", "delta", "--part-rows", 20]
    arguments = job_arguments(tiny_model, job.input, job.output, *flags)
    for process in [start(stoker_command, arguments) for _ in range(2)]:
        _, errors = process.communicate()
        assert process.returncode == 0, errors
    # The one that loses may add a version that changes nothing.
    assert ids_in(job.output) == ids_in(job.output, 0) == list(range(1000))


def test_the_last_shard_commits(job):
    job.options["partitions"] = 3
    tables = [job.put(n, posts(range(10 * n, 10 * n + 10))) for n in range(2)]
    job.run()
    tables += [job.put(n, posts(range(10 * n, 10 * n + 10))) for n in range(2, 6)]
    tables[0] = job.put(0, posts([1, 2, 99]))
    for index in (2, 0):
        assert not job.run(shard=f"{index}/3")["complete"]
        assert job.table().version() == 0
    assert job.run(shard="1/3")["complete"]
    assert (job.rows(), job.table().version()) == (scored(*tables), 1)


def test_columns_are_added_and_widened(job):
    first = job.put("a", posts([1], n=pa.array([7], pa.int32())))
    job.run()
    second = job.put("b", posts([2], n=pa.array([8], pa.int32()), tag=["new"]))
    job.run()
    third = job.put("c", posts([3], n=[2**40]))
    job.run()
    assert job.computed == ["post 3"]
    assert job.rows() == [{"tag": None} | row for row in scored(first, second, third)]


def test_an_added_model_is_the_only_one_computed(job):
    rows, other = job.put("a", posts(range(10))), []
    stoker.run({"a": job.model}, job.input, job.output, **job.options)
    job.computed.clear()
    models = {"a": job.model, "b": job.new_model(other, version=2)}
    stoker.run(models, job.input, job.output, **job.options)
    assert (len(job.computed), len(other), job.table().version()) == (0, 10, 1)
    scores = [(row["score"],) * 2 for row in scored(rows)]
    assert [(row["a_score"], row["b_score"]) for row in job.rows()] == scores


def test_functions_that_look_alike_never_share_results(job):
    job.put("a", posts([1]))
    stoker.run({"a": job.model}, job.input, job.output, **job.options)
    with pytest.raises(stoker.UsageError, match=r"'a' and 'b'.*version"):
        stoker.run({"a": job.model, "b": job.new_model([])}, job.input, job.output, **job.options)


def test_types_that_delta_lacks_keep_their_values_through_a_rewrite(job):
    moment = datetime.datetime(2026, 1, 2, 3, 4, 5, 6)
    columns = {
        "big": pa.array([2**64 - 1], pa.uint64()),
        "small": pa.array([255], pa.uint8()),
        "kind": pa.array(["a"]).dictionary_encode(),
        "local": pa.array([moment], pa.timestamp("ns")),
        "instant": pa.array([moment], pa.timestamp("us", "Asia/Tokyo")),
        "price": pa.array([Decimal("1.50")], pa.decimal256(9, 2)),
        "pair": pa.array([[1, 2]], pa.list_(pa.uint16(), 2)),
        "nested": pa.array([{"a b": [b"xy"]}], pa.struct({"a b": pa.large_list(pa.binary(2))})),
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.uint32())),
        "nothing": pa.nulls(1),
        "nothings": pa.array([{"list": [], "one": None, "some": 1}]),
        "view": pa.array([[1]], pa.list_view(pa.uint8())),
    }
    tables = [job.put(n, posts([n], **columns)) for n in range(2)]
    job.run()
    assert job.rows() == scored(*tables)
    tables[0] = job.put(0, posts([5], **columns))
    job.run()
    assert job.rows() == scored(*tables)


def test_a_column_of_nulls_takes_its_type_later(job):
    tables = [job.put("a", posts([1], one=[None], many=[[]]))]
    job.run()
    tables.append(job.put("b", posts([2], one=[{"n": 1}], many=[[{"n": 2}]])))
    job.run()
    assert (job.computed, job.rows()) == (["post 2"], scored(*tables))


def test_a_type_that_delta_cannot_hold_is_refused_before_any_work(job):
    rows = job.put("a", posts([1], at=[datetime.time(3)]))
    with pytest.raises(stoker.OutputError, match=r"column 'at'.*--keep|column 'at'.*`keep`"):
        job.run()
    assert not job.computed
    job.run(keep=["id", "text"])
    assert job.rows() == scored(rows.drop_columns("at"))


def test_variants_stay_variants_through_a_rewrite(job):
    def put(name, first):
        rows = f"select i as id, 'a' as text, {{'n': i}}::variant as v from range({first}, "
        duckdb.sql(f"copy ({rows}{first + 2}) as t(i)) to '{job.input}/{name}.parquet'")

    job.input.mkdir()
    put("a", 0)
    put("b", 2)
    job.run()
    put("a", 1000)
    job.run()
    assert '"name":"v","type":"variant"' in job.table().schema().to_json()
    values = duckdb.read_parquet(logged_files(job.output)).order("id").select("v").fetchall()
    assert values == [({"n": n},) for n in (2, 3, 1000, 1001)]


def test_standard_input(run_stoker, tiny_model, tmp_path):
    flags = ["--output-format", "delta", "--input-format", "jsonl"]
    arguments = job_arguments(tiny_model, "-", tmp_path / "out", *flags)
    run_stoker(*arguments, input=numbered_lines(5))
    refused = run_stoker(*arguments, input=numbered_lines(2, 5), status=None)
    assert "--overwrite" in refused.stderr
    assert ids_in(tmp_path / "out") == list(range(5))
    run_stoker(*arguments, "--overwrite", input=numbered_lines(2, 5))
    assert ids_in(tmp_path / "out") == [5, 6]


def test_limit(job):
    rows = job.put("a", posts(range(30)))
    job.run(limit=4, incremental=False)
    assert job.rows() == scored(rows[:4])
    with pytest.raises(stoker.OutputError, match="limit"):
        job.run()
    job.run(overwrite=True)
    assert job.rows() == scored(rows)


@pytest.mark.parametrize("keys", [None, ["day"]])
def test_a_table_may_begin_and_end_empty(keys, job):
    job.options["partition_by"] = keys
    job.put("a", posts([], day=pa.array([], pa.string())))
    job.run()
    assert job.rows() == []
    rows = job.put("b", posts([1], day=["x"]))
    job.run()
    assert job.rows() == scored(rows)
    for file in list(job.input.iterdir()):
        file.unlink()
    job.run(missing_files="drop")
    assert job.rows() == []
    assert {field.name for field in job.table().schema().fields} == set(scored(rows)[0])
