"""An output's columns as the input's drift, and as its parts are written again."""

import datetime
import json
import uuid
from pathlib import Path

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker
from incremental_support import (
    Shouter,
    assert_as_from_scratch,
    computed_rows,
    in_any_order,
    post,
    posts,
    rows_in,
    shouted,
    texts,
    write,
)
from numbered_job import identities_in, parts_in


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shouter()


def assert_readers_agree():
    """As docs/output.md reads a folder."""
    expected = in_any_order(pq.read_table("out/").to_pylist())
    assert in_any_order(polars.read_parquet("out/").to_dicts()) == expected
    rows = pa.table(duckdb.sql("select * from 'out/*.parquet'").arrow())
    assert in_any_order(rows.to_pylist()) == expected


DRIFTS = {
    "new column": [{}, {"x": 1}, {"y": "b"}, {}],
    "null at first": [{"x": None}, {"x": [1]}, {"x": None}],
    "whole numbers at first": [{"x": 1}, {"x": 1.5}, {"x": 2}],
    "empty list at first": [{"x": []}, {"x": [{"a": 1}]}, {"x": [{"b": "c"}]}],
    "new field": [{"x": {"a": 1}}, {"x": {"b": {"c": 2}}}, {"x": {"b": {"d": 0.5}, "a": 3}}],
    "letter case": [{"x": 1}, {"X": 2}],
}


@pytest.mark.parametrize("is_cleared", [False, True], ids=["growing", "cleared"])
@pytest.mark.parametrize(
    ("drift", "suffix"),
    [(drift, "parquet") for drift in DRIFTS]
    + [(drift, "jsonl") for drift in ["new column", "whole numbers at first", "letter case"]],
)
def test_columns_that_drift(job, drift, suffix, is_cleared):
    for day, more in enumerate(DRIFTS[drift]):
        write(f"all/{day}.{suffix}", [post(day) | more])
        file = write(f"in/{day}.{suffix}", [post(day) | more])
        assert job.update(missing_files="keep") == texts([day])
        if is_cleared:
            file.unlink()
    assert_readers_agree()
    assert_as_from_scratch(job.model, "all")


@pytest.mark.parametrize(("first", "later"), [(1, "one"), (None, [1]), ({"a": 1}, {"b": 2})])
def test_a_json_value_that_does_not_fit_its_column_is_kept_beside_it(job, first, later):
    """As it is in a row that comes long after those that settled the types."""
    write("in/0.jsonl", [post(0) | {"x": first}])
    job.update()
    write("in/1.jsonl", [post(1) | {"x": later}])
    assert job.update() == texts([1])
    assert_readers_agree()
    old, new = sorted(rows_in(), key=lambda row: row["id"])
    assert (old["x"], json.loads(new["_extra"])) == (first, {"x": later})


def test_csv_headers_that_drift(job):
    days = ["id,text\n0,post 0\n", "text,id,x\npost 1,1,007\n", "y;text\n1.5;post 2\n"]
    for day, lines in enumerate(days):
        write(f"in/{day}.csv", lines)
        assert job.update() == texts([day])
        assert_readers_agree()
        assert_as_from_scratch(job.model)


def test_parquet_types_that_widen(job):
    for day, (number, unit) in enumerate([("int8", "ms"), ("int64", "us"), ("int16", "ms")]):
        schema = pa.schema({"id": number, "text": pa.string(), "at": pa.timestamp(unit)})
        write(f"in/{day}.parquet", pa.Table.from_pylist([post(day) | {"at": 5}], schema))
        assert job.update() == texts([day])
    assert_readers_agree()
    assert_as_from_scratch(job.model)


def test_a_type_that_fits_no_earlier_one_is_refused_by_name(job):
    write("in/0.parquet", [post(0) | {"x": 1}])
    job.update()
    before = identities_in(Path("out"))
    write("in/1.parquet", [post(1) | {"x": [1]}])
    with pytest.raises(stoker.InputError, match=r'column "x" is int64 .* in in/1\.parquet'):
        job.update()
    assert identities_in(Path("out")) == before


def test_a_new_column_with_the_name_of_a_result_is_refused(job):
    write("in/0.jsonl", posts([0]))
    job.update()
    write("in/1.jsonl", [post(1) | {"loud": "mine"}])
    with pytest.raises(stoker.Error, match="loud"):
        job.update()
    assert rows_in() == shouted(posts([0]))


def test_the_guessed_column_stays_the_same(loaded_model):
    write("in/0.jsonl", [{"id": 0, "body": "post 0"}])
    loaded_model.run("in", "out", incremental=True)
    write("in/1.jsonl", [{"id": 1, "body": "post 1", "text": "a better guess"}])
    assert computed_rows(loaded_model.run("in", "out", incremental=True)) == 1
    assert_as_from_scratch(loaded_model, column="body")


def test_an_empty_first_day_settles_no_types(job):
    write("in/0.jsonl", [])
    job.update(keep=["id"])
    write("in/1.jsonl", posts([1]))
    assert job.update(keep=["id"]) == texts([1])
    assert rows_in() == [{"id": 1, "loud": "POST 1", "inference_error": None}]


def test_a_column_that_was_guessed_from_no_rows_is_not_forced_on_later_ones(loaded_model):
    write("in/0.jsonl", [])
    loaded_model.run("in", "out", incremental=True)
    write("in/1.jsonl", [{"body": "post 1"}])
    with pytest.raises(stoker.OutputError, match=r"column.*text.*body.*overwrite"):
        loaded_model.run("in", "out", incremental=True)


def rewrite_kept_rows(job):
    """Clears the input away, and has a new column rewrite all parts. Gives the old parts' copy."""
    job.update()
    job.update(output="before")
    for file in Path("in").iterdir():
        file.unlink()
    write("in/new.parquet", [post(99) | {"new": 1}])
    assert job.update(missing_files="keep") == texts([99])
    assert job.stats["resumed_rows"] == 0


def test_duckdbs_types_through_a_rewrite(job):
    values = [
        f"'{uuid.UUID(int=171)}'::uuid",
        "json_object('a', id)",
        "interval '14 months 2 days 3.5 seconds'",
        "'10:00:00+02'::timetz",
        "'2020-01-01 00:00:00.123456789'::timestamp_ns",
        "18446744073709551615::ubigint",
        "1.5::decimal(4, 1)",
    ]
    forms = ["{}", "[{}, null]", "struct_pack(f := {})", "map(['k'], [{}])"]
    columns = [form.format(value) for value in values for form in forms]
    columns += ["{'n': id, 'd': 1.5}::variant", "'POINT(1 2)'::geometry"]
    named = ", ".join(f"{column} as c{index}" for index, column in enumerate(columns))
    Path("in").mkdir()
    for file in ["in/a.parquet", "source.parquet"]:
        duckdb.sql(f"copy (select id, 'words' as text, {named} from range(3) r(id)) to '{file}'")
    rewrite_kept_rows(job)

    def seen(files):
        rows = duckdb.sql(f"select columns('^c[0-9]') from '{files}' where id < 99 order by id")
        return list(map(str, rows.types)), rows.select("columns(*)::varchar").fetchall()

    assert seen("out/*.parquet") == seen("source.parquet")


def test_arrows_types_through_a_rewrite(job):
    tensor = pa.fixed_shape_tensor(pa.float32(), [1, 2])
    columns = {
        "tensor": tensor.wrap_array(pa.array([[1, 2], [3, 4]], tensor.storage_type)),
        "fixed": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
        "seconds": pa.array([1, None], pa.timestamp("s", "Asia/Tokyo")),
        "nothing": pa.nulls(2),
        "nested": [{"a": [{"b": None}, None]}, None],
    }
    write("in/a.parquet", pa.table({"id": [0, 1], "text": texts([0, 1]), **columns}))
    rewrite_kept_rows(job)
    after = pq.read_table("out", filters=[("id", "<", 99)]).drop_columns("new")
    assert after == pq.read_table("before")


def write_as_spark(path, number, day, version):
    moment = datetime.datetime.combine(day, datetime.time())
    table = pa.Table.from_pylist([post(number) | {"d": [day], "t": moment, f"only{number}": 1}])
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    with pq.ParquetWriter(path, table.schema, **options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"org.apache.spark.version": version})


def calendars_in(folder):
    parts = [part for part in parts_in(Path(folder)) if pq.read_table(part)["d"].null_count == 0]
    footers = [pq.read_metadata(part).metadata for part in parts]
    return {frozenset(item for item in each.items() if b"apache" in item[0]) for each in footers}


@pytest.mark.parametrize("version", ["2.4.8", "3.5.1"])
def test_sparks_calendar_through_a_rewrite(job, version):
    old = datetime.date(1000, 1, 1)
    Path("in").mkdir()
    write_as_spark("in/a.parquet", 0, old, version)
    rewrite_kept_rows(job)
    assert calendars_in("out") == calendars_in("before")
    assert pq.read_table("out", filters=[("id", "=", 0)])["d"].to_pylist() == [[old]]


def test_old_dates_are_never_moved_into_another_calendar(job):
    Path("in").mkdir()
    write_as_spark("in/a.parquet", 0, datetime.date(1000, 1, 1), "2.4.8")
    job.update()
    write_as_spark("in/b.parquet", 1, datetime.date(1000, 1, 1), "3.5.1")
    with pytest.raises(stoker.Error, match="dates before 1582"):
        job.update()


def test_a_chain_of_incremental_jobs(job):
    second = stoker.wrap(
        lambda: lambda loud: seen.extend(loud) or [len(text) for text in loud],
        columns=["loud"],
        returns={"length": "int64"},
        version=1,
        reuse=False,
    )
    write("in/a.jsonl", posts(range(3)))
    days = [
        (range(3, 6), {"post 4"}, [0, 1, 2, 3, 5]),
        (range(3, 7), set(), [4, 6]),
        ([], set(), []),
    ]
    for numbers, job.failing, expected in days:
        write("in/b.jsonl", posts(numbers))
        job.update(max_errors=1, partitions=1)
        seen = []
        second.run("out", "chained", incremental=True, missing_files="drop")
        assert sorted(seen) == [text.upper() for text in texts(expected)]
        assert_as_from_scratch(second, "out", "chained")
        assert [row["inference_error"] for row in rows_in("chained")] == [
            row["inference_error"] for row in rows_in()
        ]


def test_a_chained_job_never_reads_an_unfinished_update(job, loaded_model):
    write("in/a.jsonl", posts(range(8)))
    job.update()
    write("in/a.jsonl", posts(range(1, 9)))
    job.update(shard="0/2", partitions=2)
    with pytest.raises(stoker.InputError, match="out"):
        loaded_model.run("out", "chained", column="loud", incremental=True)
