"""Delta tables are read through their logs. These need the `stoker` command of the wheel."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

import stoker


@pytest.fixture
def run_job(run_stoker, stoker_command, tiny_model, tmp_path):
    with Path(stoker_command).open("rb") as program:
        if program.read(4) == b"\x7fELF":
            pytest.skip("the program without Python has no Delta reader")

    def run(*flags, **options):
        job = ["run", "--model", tiny_model, "--trivial", "--input", tmp_path / "table"]
        return run_stoker(*job, "--column", "text", "--output", tmp_path / "out", *flags, **options)

    return run


def posts(ids, **columns):
    return pa.table({"id": ids, "text": [f"post {index}" for index in ids], **columns})


def output_rows(tmp_path):
    return (
        pq.read_table(tmp_path / "out").drop_columns(["embedding", "inference_error"]).to_pylist()
    )


def commit(folder, *actions):
    name = f"{DeltaTable(folder).version() + 1:020}.json"
    (folder / "_delta_log" / name).write_text("\n".join(map(json.dumps, actions)))


def logged(folder, kind):
    lines = (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def test_shards_read_the_current_rows_with_typed_partition_columns(run_job, tmp_path):
    table = tmp_path / "table"
    keys = {"place": ["a b/%", "é+", None], "year": [2024, 2025, 2025]}
    write_deltalake(table, posts([1, 2, 3], **keys), partition_by=list(keys))
    write_deltalake(table, posts([4, 5, 6], **keys), mode="overwrite")
    write_deltalake(
        table, posts([7, 8, 9], **keys, n=[1, 2, 3]), mode="append", schema_mode="merge"
    )
    DeltaTable(table).delete("id = 8")

    for shard in ["1/2", "0/2"]:
        run_job("--partitions", 4, "--shard", shard)
    expected = pa.table(DeltaTable(table).scan()).to_pylist()
    assert sorted(row["id"] for row in expected) == [4, 5, 6, 7, 9]
    by_id = {"key": lambda row: row["id"]}
    assert sorted(output_rows(tmp_path), **by_id) == sorted(expected, **by_id)
    assert (tmp_path / "out" / "_SUCCESS").exists()


def test_resumes_past_a_checkpoint_but_not_past_new_rows(run_job, tmp_path):
    for index in range(5):
        write_deltalake(tmp_path / "table", posts([index]), mode="append")
    run_job("--partitions", 2, "--shard", "0/2")
    DeltaTable(tmp_path / "table").create_checkpoint()
    run_job("--partitions", 2)
    assert output_rows(tmp_path) == posts(range(5)).to_pylist()

    write_deltalake(tmp_path / "table", posts([5]), mode="append")
    assert "--overwrite" in run_job("--partitions", 2, status=1).stderr


def test_an_emptied_table_gives_no_rows(run_job, tmp_path):
    write_deltalake(tmp_path / "table", posts([1], year=[2025]), partition_by=["year"])
    DeltaTable(tmp_path / "table").delete()
    run_job()
    assert output_rows(tmp_path) == []


def test_refuses_deletion_vectors_only_once_a_file_has_one(run_job, tmp_path):
    table = tmp_path / "table"
    write_deltalake(table, posts([1, 2]), configuration={"delta.enableDeletionVectors": "true"})
    run_job()
    assert output_rows(tmp_path) == posts([1, 2]).to_pylist()

    file = logged(table, "add")
    vector = {"storageType": "p", "pathOrInlineDv": (table / "deleted.bin").as_uri(), "offset": 1}
    vector |= {"sizeInBytes": 34, "cardinality": 1}
    removal = {"path": file["path"], "dataChange": True}
    commit(table, {"remove": removal}, {"add": file | {"deletionVector": vector}})
    assert "deletion vectors" in run_job("--overwrite", status=1).stderr


@pytest.mark.parametrize("has_method", [True, False])
def test_an_older_deltalake_does_not_bring_back_deleted_rows(
    has_method, tiny_model, tmp_path, monkeypatch
):
    """Before 1.7 the list of files does not show the vectors, and earlier still nothing does."""
    table = tmp_path / "table"
    write_deltalake(table, posts(range(30)), configuration={"delta.enableDeletionVectors": "true"})
    file = logged(table, "add")
    vector = struct.pack("<IQI", 1681511377, 1, 0) + struct.pack(
        "<IIHHIHH", 12346, 1, 0, 1, 16, 3, 4
    )
    checked = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    (table / "deleted.bin").write_bytes(b"\x01" + checked)
    place = {"storageType": "p", "pathOrInlineDv": (table / "deleted.bin").as_uri(), "offset": 1}
    place |= {"sizeInBytes": len(vector), "cardinality": 2}
    removal = {"path": file["path"], "dataChange": True}
    commit(table, {"remove": removal}, {"add": file | {"deletionVector": place}})

    list_files = DeltaTable.get_add_actions

    def without_vectors(self, flatten):
        files = pa.table(list_files(self, flatten))
        return files.select([name for name in files.column_names if name != "deletion_vector"])

    monkeypatch.setattr(DeltaTable, "get_add_actions", without_vectors)
    if not has_method:
        monkeypatch.delattr(DeltaTable, "deletion_vectors")
    with pytest.raises(stoker.InputError, match="on 1 of its files" if has_method else "upgrade"):
        stoker.run(tiny_model, table, tmp_path / "out", trivial=True)


def test_refuses_column_mapping(run_job, tmp_path):
    write_deltalake(tmp_path / "table", posts([1]))
    metadata = logged(tmp_path / "table", "metaData")
    schema = json.loads(metadata["schemaString"])
    for index, field in enumerate(schema["fields"], 1):
        mapping = {"id": index, "physicalName": field["name"]}
        field["metadata"] = {f"delta.columnMapping.{key}": mapping[key] for key in mapping}
    metadata["schemaString"] = json.dumps(schema)
    metadata["configuration"] = {"delta.columnMapping.mode": "name"}
    protocol = {"minReaderVersion": 2, "minWriterVersion": 5}
    commit(tmp_path / "table", {"protocol": protocol}, {"metaData": metadata})
    assert "uses column mapping" in run_job(status=1).stderr


def test_names_the_package_that_is_missing(run_job, tmp_path):
    write_deltalake(tmp_path / "table", posts([1]))
    (tmp_path / "deltalake.py").write_text("raise ImportError")
    result = run_job(status=1, env={"PYTHONPATH": str(tmp_path)})
    assert "install the package deltalake" in result.stderr


def test_a_path_that_deltalake_would_decode_is_refused(tiny_model, tmp_path):
    write_deltalake(tmp_path / "a b", posts([0]))
    shutil.copytree(tmp_path / "a b", tmp_path / "a%20b")
    with pytest.raises(stoker.InputError, match="whose path has %20 in it"):
        stoker.run(tiny_model, tmp_path / "a%20b", tmp_path / "out")
