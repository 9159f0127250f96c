"""`--incremental` mirrors a Delta input, and computes only the texts that it has not seen."""

import shutil

import deltalake
import pyarrow as pa
import pytest
from api_support import stoker
from daily_job import DailyJob, change_metadata, delta_rows, posts, scored
from delta_tables import WrittenTable, field


@pytest.fixture(params=["parquet", "delta"])
def job(request, tmp_path):
    return DailyJob(tmp_path, output_format=request.param)


def assert_mirrored(job, computed):
    job.run()
    assert sorted(job.computed) == computed
    assert job.rows() == scored(pa.Table.from_pylist(delta_rows(job.input)))


@pytest.mark.parametrize("keys", [None, ["day"]])
def test_every_operation(keys, job):
    def write(ids, mode="append"):
        rows = posts(ids, day=[f"day/{i % 2}" for i in ids])
        deltalake.write_deltalake(job.input, rows, mode=mode, partition_by=keys)

    job.options["partition_by"] = keys
    write(range(6))
    assert_mirrored(job, [f"post {i}" for i in range(6)])
    write([6, 7])
    assert_mirrored(job, ["post 6", "post 7"])

    table = deltalake.DeltaTable(job.input)
    table.delete("id = 2")
    assert_mirrored(job, [])
    table.update({"text": "'edited'"}, predicate="id = 3")
    table.update({"day": "'moved'"}, predicate="id = 4")
    assert_mirrored(job, ["edited"])

    changes = pa.table({"id": [5, 8], "text": ["merged", "inserted"], "day": ["x", None]})
    merge = table.merge(changes, "s.id = t.id", source_alias="s", target_alias="t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    assert_mirrored(job, ["inserted", "merged"])

    table.optimize.compact()
    table.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert_mirrored(job, [])
    write([0, 7, 9], "overwrite")
    assert_mirrored(job, ["post 9"])
    deltalake.DeltaTable(job.input).delete()
    assert_mirrored(job, [])
    write([1])
    assert_mirrored(job, ["post 1"])


def test_a_new_schema(job):
    deltalake.write_deltalake(job.input, posts([1], old=[1.5]))
    job.run()
    deltalake.write_deltalake(job.input, posts([2], new=["x"]), mode="append", schema_mode="merge")
    assert_mirrored(job, ["post 2"])
    rows = posts([1, 2], new=[True, False])
    deltalake.write_deltalake(job.input, rows, mode="overwrite", schema_mode="overwrite")
    assert_mirrored(job, [])


def test_deletion_vectors(job):
    table = WrittenTable(
        job.input, [field("id", "long"), field("text", "string")], ["deletionVectors"]
    )
    table.add("a.parquet", posts(range(10)))
    table.add("b.parquet", posts(range(10, 20)))
    job.run()
    for rows, computed in [([1, 2], []), ([1, 2, 9], []), ([2, 9], ["post 1"]), (range(10), [])]:
        table.delete("a.parquet", rows)
        assert_mirrored(job, computed)


def test_mapped_columns_that_are_renamed_swapped_and_dropped(job):
    def rename(*names):
        def change(_, fields):
            fields[:] = [old | {"name": n} for old, n in zip(fields, names, strict=True) if n]

        change_metadata(job.input, change)
        job.run()

    columns = {"id": "long", "text": "string", "a": "string", "b": "string"}
    fields = [field(name, kind, n) for n, (name, kind) in enumerate(columns.items(), 1)]
    table = WrittenTable(job.input, fields, ["columnMapping"], "name")
    rows = posts([1], a=["first"], b=["second"])
    table.add("a.parquet", rows.rename_columns([f"col-{n}" for n in range(1, 5)]))
    job.run()
    for names, computed in [
        (["id", "text", "c", "b"], []),
        (["id", "text", "b", "c"], []),
        (["id", "b", "text", "c"], ["first"]),
    ]:
        rename(*names)
        assert (job.computed, job.rows()) == (computed, scored(rows.rename_columns(names)))
    rename("id", None, "text", "c")
    assert (job.computed, job.rows()) == ([], scored(rows.rename_columns(names).drop_columns("b")))


def test_a_copy_is_the_same_table_and_another_table_is_not(job, tmp_path):
    deltalake.write_deltalake(job.input, posts([1, 2]))
    job.run()
    job.input = shutil.copytree(job.input, tmp_path / "copy", copy_function=shutil.copy)
    assert job.run()["rows"] == 0

    job.input = tmp_path / "other"
    deltalake.write_deltalake(job.input, posts([2, 3]))
    with pytest.raises(stoker.InputError, match="missing_files"):
        job.run()
    assert job.rows() == scored(posts([1, 2]))
    job.options["missing_files"] = "drop"
    assert_mirrored(job, ["post 3"])


def test_a_delta_output_is_the_next_jobs_input(tmp_path):
    first, second = DailyJob(tmp_path, output_format="delta"), DailyJob(tmp_path / "next")
    second.input, second.output = first.output, tmp_path / "second"
    second.options |= {"keep": ["id", "text"]}
    for ids, computed in [([1, 2], ["post 1", "post 2"]), ([2, 3], ["post 3"])]:
        rows = first.put("a", posts(ids))
        first.run()
        second.run()
        assert (second.computed, second.rows()) == (computed, scored(rows))
