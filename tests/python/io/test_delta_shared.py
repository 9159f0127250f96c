"""A Delta output that the team also alters, compacts, deletes from and restores."""

import deltalake
import pyarrow as pa
import pytest
from api_support import stoker
from daily_job import DailyJob, by_id, change_metadata, delta_rows, posts, scored
from delta_log_support import Table

from stoker._packages import is_before


@pytest.fixture
def job(tmp_path):
    """Two runs have each scored a file: "a" with ids below 30, and "b" with ten more."""
    job = DailyJob(tmp_path, output_format="delta")
    for name, ids in [("a", range(30)), ("b", range(30, 40))]:
        job.put(name, posts(ids))
        job.run()
    return job


def vacuum(job):
    job.table().vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)


def set_property(job, name, value):
    change_metadata(job.output, lambda metadata, _: metadata["configuration"].update({name: value}))


def assert_refused_before_any_work(job, words):
    files = set(job.output.rglob("*"))
    with pytest.raises(stoker.OutputError, match=words):
        job.run()
    assert (job.computed, set(job.output.rglob("*"))) == ([], files)


def test_a_table_that_the_team_made_empty_keeps_its_columns(tmp_path):
    job = DailyJob(tmp_path)
    rows = job.put("a", posts([1]))
    schema = pa.schema({"note": pa.string(), "text": pa.string(), "id": pa.int64()})
    deltalake.DeltaTable.create(job.output, schema, name="scores")
    job.run()
    assert job.rows() == [{"note": None} | row for row in scored(rows)]
    assert list(job.rows()[0]) == [*schema.names, "score", "inference_error"]
    assert (job.table().version(), job.table().metadata().name) == (1, "scores")


def test_the_teams_partitioning_is_not_undone(tmp_path):
    job = DailyJob(tmp_path)
    rows = job.put("a", posts([1], day=["x"]))
    deltalake.DeltaTable.create(job.output, rows.schema, partition_by=["day"])
    assert_refused_before_any_work(job, "partitioned by day")
    job.run(partition_by=["day"])
    assert job.rows() == scored(rows)


def test_anothers_rows_go_only_with_overwrite(tmp_path):
    job = DailyJob(tmp_path)
    rows = job.put("a", posts([1]))
    deltalake.write_deltalake(job.output, pa.table({"id": [5], "theirs": ["x"]}))
    assert_refused_before_any_work(job, "no record of")
    job.run(overwrite=True)
    assert job.rows() == scored(rows)


def test_comments_properties_and_added_columns_survive(job):
    def alter(metadata, fields):
        metadata |= {"description": "Ours.", "configuration": {"owner": "team"}}
        fields[0]["metadata"] |= {"comment": "The key."}
        fields.append({"name": "note", "type": "string", "nullable": True, "metadata": {}})

    def assert_described():
        metadata, fields = job.table().metadata(), job.table().schema().fields
        assert (metadata.description, metadata.configuration) == ("Ours.", {"owner": "team"})
        assert fields[0].metadata["comment"] == "The key."

    change_metadata(job.output, alter)
    job.put("c", posts([40], tag=["x"]))
    job.run()
    rows = scored(posts(range(40)), posts([40], tag=["x"]))
    assert job.rows() == [{"note": None, "tag": None} | row for row in rows]
    assert_described()

    for name in "ab":
        (job.input / f"{name}.parquet").unlink()
    rows = job.put("c", posts([41], tag=["x"]))
    job.run(missing_files="drop")
    assert job.rows() == [{"note": None} | row for row in scored(rows)]
    assert_described()

    job.run(overwrite=True)
    assert job.rows() == scored(rows)
    assert_described()


def test_rows_that_the_team_appended_stay(job):
    theirs = job.rows()[0] | {"id": 99}
    rows = pa.Table.from_pylist([theirs], pa.schema(job.table().schema().to_arrow()))
    deltalake.write_deltalake(job.output, rows, mode="append")
    job.put("a", posts([0]))
    job.run()
    assert job.rows() == [*scored(posts([0, *range(30, 40)])), theirs]


@pytest.mark.parametrize("is_vacuumed", [False, True])
def test_a_compacted_table_takes_appends_and_replacements(is_vacuumed, job):
    for day in range(2):
        job.table().optimize.compact()
        if is_vacuumed:
            vacuum(job)
        job.put(f"new{day}", posts([40 + day]))
        job.run()
        assert job.computed == [f"post {40 + day}"]
        assert job.rows() == scored(posts(range(day, 41 + day)))

        job.put("a", posts(range(day + 1, 30)))
        job.run()
        assert not job.computed
        assert job.rows() == scored(posts(range(day + 1, 41 + day)))


def test_deleted_rows_never_come_back(job):
    job.table().delete("id = 3")
    job.put("b", posts([30]))
    job.put("c", posts([40]))
    job.run()
    left = scored(posts([0, 1, 2, *range(4, 31), 40]))
    assert job.rows() == left

    job.put("a", posts([3, 50]))
    assert_refused_before_any_work(job, "another program has changed the table")
    assert job.rows() == left


def test_edited_values_are_never_undone(job):
    job.table().update({"score": "0"}, predicate="id = 3")
    job.table().optimize.compact()
    job.put("c", posts([40]))
    job.run()
    assert job.rows()[3]["score"] == 0

    job.put("b", posts([30, 50]))
    assert_refused_before_any_work(job, "UPDATE of version 2")
    job.run(overwrite=True)
    job.table().optimize.compact()
    job.put("c", posts([41]))
    job.run()
    assert job.rows() == scored(posts([*range(31), 41, 50]))


def test_restoring_undoes_an_edit(job):
    job.table().update({"score": "0"}, predicate="id = 3")
    job.table().restore(1)
    job.table().optimize.compact()
    job.put("b", posts([30]))
    job.run()
    assert job.rows() == scored(posts(range(31)))


def test_a_restored_table_takes_appends_and_says_what_it_lacks(job, caplog):
    job.table().restore(0)
    job.put("c", posts([40]))
    job.run(quiet=False)
    assert job.rows() == scored(posts([*range(30), 40]))
    assert "has 30 rows where stoker left 40" in caplog.text

    job.put("b", posts([30]))
    assert_refused_before_any_work(job, "another program has changed the table")


def test_an_append_only_table_refuses_a_replacement_and_goes_on(job):
    set_property(job, "delta.appendOnly", "true")
    (job.input / "b.parquet").unlink()
    job.put("c", posts([40]))
    job.options["missing_files"] = "drop"
    assert_refused_before_any_work(job, "delta.appendOnly")

    job.run(missing_files="keep")
    assert job.rows() == scored(posts(range(41)))


def test_a_rule_that_comes_during_a_run_leaves_the_table_free(job):
    def forbid(_):
        job.on_batch = None
        set_property(job, "delta.appendOnly", "true")

    job.on_batch = forbid
    job.options["missing_files"] = "drop"
    (job.input / "b.parquet").unlink()
    job.put("c", posts([50]))
    with pytest.raises(stoker.OutputError, match=r"delta\.appendOnly"):
        job.run()
    assert_refused_before_any_work(job, "delta.appendOnly")

    job.run(missing_files="keep")
    assert (job.computed, job.rows()) == ([], scored(posts([*range(40), 50])))


def test_parts_that_are_vacuumed_before_their_commit_are_made_again(job):
    job.options |= {"overwrite": True, "partitions": 2}
    assert not job.run(shard="0/2")["complete"]
    vacuum(job)
    job.run()
    assert (len(job.computed), job.rows()) == (40, scored(posts(range(40))))


def die_before_the_log(job, monkeypatch):
    def fail(*_):
        raise OSError("no space")

    job.put("b", posts([50]))
    with monkeypatch.context() as patch:
        patch.setattr("stoker._delta_log._create_if_absent", fail)
        with pytest.raises(stoker.OutputError, match="no space"):
            job.run()
    assert job.rows() == scored(posts(range(40)))


def test_overwrite_gets_past_a_version_that_the_log_cannot_take(job, monkeypatch):
    die_before_the_log(job, monkeypatch)
    vacuum(job)
    assert_refused_before_any_work(job, "removed before it could be committed.*overwrite")
    job.run(overwrite=True)
    assert job.rows() == scored(posts([*range(30), 50]))


def test_a_run_that_died_before_the_log_is_finished_by_the_next(job, monkeypatch):
    die_before_the_log(job, monkeypatch)
    job.table().optimize.compact()
    job.run()
    assert (job.computed, job.rows()) == ([], scored(posts([*range(30), 50])))


def test_a_part_with_a_deletion_vector(job):
    Table(job.output).delete_by_vector()
    left = job.rows()
    job.put("b", posts([30]))
    job.run()
    assert job.rows() == by_id([row for row in left if row["id"] <= 30])

    job.put("a", posts([50]))
    assert_refused_before_any_work(job, "another program has changed the table")
    job.options["overwrite"] = True
    if is_before(deltalake, "1.7"):
        assert_refused_before_any_work(job, r"needs deltalake 1\.7")
    else:
        job.run()
        assert job.rows() == scored(posts([30, 50]))


@pytest.mark.parametrize("is_resumed", [False, True])
def test_a_compaction_between_the_plan_and_its_commit(job, is_resumed):
    """The first two files' parts are vacuumed, so the table cannot be made of the plan's parts."""
    job.table().optimize.compact()
    vacuum(job)
    job.put("c", posts(range(40, 50)))
    job.run()
    changed = job.put("c", posts(range(45, 55)))

    def compact(_):
        job.on_batch = None
        job.table().optimize.compact()

    if is_resumed:
        assert not job.run(shard="99/100")["complete"]
        compact(None)
        vacuum(job)
    else:
        job.on_batch = compact
    assert job.run()["complete"]
    assert job.rows() == scored(posts(range(40)), changed)


def test_edits_that_leave_the_number_of_rows_are_not_undone(job):
    row = delta_rows(job.output)[0] | {"id": 99}
    job.table().delete("id = 2")
    schema = pa.schema(job.table().schema().to_arrow())
    deltalake.write_deltalake(job.output, pa.Table.from_pylist([row], schema), mode="append")
    job.put("a", posts(range(29)))
    assert_refused_before_any_work(job, "would undo another program's WRITE")


def test_the_type_of_the_teams_column_is_not_changed(tmp_path):
    job = DailyJob(tmp_path)
    job.put("a", posts([1]))
    deltalake.DeltaTable.create(job.output, pa.schema({"id": pa.int32()}))
    assert_refused_before_any_work(job, "'id' would change from integer to long")
