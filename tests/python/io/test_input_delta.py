"""Delta tables are read through their logs. These need the `stoker` command of the wheel."""

import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta_tables import (
    TABLE_ID,
    WrittenTable,
    array_of,
    field,
    hide_deletion_vectors,
    map_of,
    struct_of,
)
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


POSTS = [field("id", "long"), field("text", "string")]


@pytest.fixture
def read(tiny_model, tmp_path):
    """read(**options) runs a job over the table, and gives the rows of its output."""
    with stoker.load(tiny_model, trivial=True) as model:

        def run(**options):
            options = {"column": "text", "overwrite": True, "quiet": True} | options
            model.run(tmp_path / "table", tmp_path / "out", **options)
            return output_rows(tmp_path)

        yield run


@pytest.fixture
def table(tmp_path):
    return WrittenTable(tmp_path / "table", POSTS, ["deletionVectors"])


@pytest.fixture(params=["as installed", "before 1.7"])
def any_deltalake(request, monkeypatch):
    if request.param == "before 1.7":
        hide_deletion_vectors(monkeypatch)


def test_deleted_rows_stay_deleted_wherever_their_vector_is(table, read, any_deltalake):
    places = [{}, {}, {"prefix": "ab"}, {"storage": "p"}, {"storage": "i"}, {"runs": True}]
    for index, place in enumerate(places):
        name = f"{index} 100%.parquet"
        table.add(name, posts(range(10 * index, 10 * index + 10)))
        table.delete(name, [index], **place)
        if index == 3:
            DeltaTable(table.folder).create_checkpoint()
            for version in range(8):
                (table.folder / "_delta_log" / f"{version:020}.json").unlink()
        table.delete(name, [index, 8, 9], **place)
    table.add("emptied.parquet", posts([60, 61]))
    table.delete("emptied.parquet", [0, 1])
    table.add("restored.parquet", posts([62]))
    whole = table.adds["restored.parquet"]
    table.delete("restored.parquet", [0])
    table.commit({"remove": table.adds["restored.parquet"]}, {"add": whole})

    live = [row for row in range(60) if row % 10 not in (row // 10, 8, 9)]
    assert read() == table.scan() == posts([*live, 62]).to_pylist()


@pytest.mark.parametrize("form", ["parts", "sidecars"])
def test_vectors_in_other_forms_of_checkpoint(form, tmp_path, read, any_deltalake):
    table = WrittenTable(tmp_path / "table", POSTS, ["deletionVectors", "v2Checkpoint"])
    for name, ids in [("a.parquet", [0, 1]), ("b.parquet", [2, 3])]:
        table.add(name, posts(ids))
        table.delete(name, [0])
    log, checkpoint = table.folder / "_delta_log", f"{4:020}.checkpoint"
    actions = list(map(json.loads, (log / f"{0:020}.json").read_text().splitlines()))
    adds = [{"add": add} for add in table.adds.values()]

    # A plain table's checkpoint gives the layout.
    write_deltalake(tmp_path / "plain", posts([0]))
    DeltaTable(tmp_path / "plain").create_checkpoint()
    schema = pq.read_schema(next(tmp_path.glob("plain/_delta_log/*.parquet")))
    if form == "parts":
        for part, rows in enumerate([actions + adds[:1], adds[1:]], 1):
            path = log / f"{checkpoint}.{part:010}.{2:010}.parquet"
            pq.write_table(pa.Table.from_pylist(rows, schema), path)
    else:
        (log / "_sidecars").mkdir()
        pq.write_table(pa.Table.from_pylist(adds, schema), path := log / "_sidecars/a.parquet")
        sidecar = {"path": path.name, "sizeInBytes": path.stat().st_size, "modificationTime": 0}
        actions += [{"checkpointMetadata": {"version": 4}}, {"sidecar": sidecar}]
        (log / f"{checkpoint}.{TABLE_ID}.json").write_text("\n".join(map(json.dumps, actions)))
    for version in range(4):
        (log / f"{version:020}.json").unlink()
    assert read() == posts([1, 3]).to_pylist()


@pytest.mark.parametrize("runs", [False, True])
def test_every_kind_of_roaring_container(runs, table, read):
    pick = random.Random(1).sample
    size = 1 << 16
    deleted = {*range(5, size), *range(2 * size, 4 * size + 9)} - {2 * size + 7, 3 * size + 70}
    deleted |= set(pick(range(size, 2 * size), 4096))
    table.add("a.parquet", pa.table({"id": range(4 * size + 12), "text": [""] * (4 * size + 12)}))
    table.delete("a.parquet", deleted, runs=runs)
    rows = read()
    assert [row["id"] for row in rows] == sorted(set(range(4 * size + 12)) - deleted)
    assert rows == table.scan()


def test_shards_resumes_and_limits_count_only_live_rows(table, read, tmp_path):
    deleted = {*range(40), *range(300, 520), *random.Random(2).sample(range(1000), 300), 999}
    for name, first in [("a.parquet", 0), ("b.parquet", 1000)]:
        table.add(name, posts(range(first, first + 1000)), row_group_size=150)
        table.delete(name, deleted)
    expected = table.scan()
    assert len(expected) == 2 * (1000 - len(deleted))
    assert read(limit=700) == expected[:700]

    for partitions in [1, 13]:
        shutil.rmtree(tmp_path / "out")
        options = {"partitions": partitions, "part_rows": 37, "overwrite": False}
        if partitions > 1:
            read(shard="1/2", **options)
        assert read(**options) == expected
        for count in [1, 2, 14]:
            for part in sorted(tmp_path.glob("out/part-*"))[-count:]:
                part.unlink()
            (tmp_path / "out/_SUCCESS").unlink()
            assert read(**options) == expected


@pytest.mark.parametrize("partitions", [1, 7])
def test_the_doctor_counts_only_live_rows(partitions, table, tiny_model):
    table.add("a.parquet", posts(range(100)))
    table.delete("a.parquet", range(25))
    job = {"model": tiny_model, "input": table.folder, "partitions": partitions, "quiet": True}
    assert stoker.doctor(**job, budget=0.5)["input"]["estimated_rows"] == 75


@pytest.mark.parametrize(
    ("rows", "changes", "reason"),
    [
        ([1], {"cardinality": 2}, "it has 1 rows where the log says 2"),
        ([3], {}, "it has the row 3, but the file has 3 rows"),
        ([1], {"offset": 2}, "too short"),
        ([1], {"sizeInBytes": 30}, "size or checksum"),
        ([1], {"storage": "i", "sizeInBytes": 30}, "not a valid Roaring bitmap"),
        ([1], {"storage": "i", "pathOrInlineDv": "_____"}, "not Z85"),
        ([1], {"pathOrInlineDv": "0" * 20}, "deletion_vector_00000000-0000-0000-0000-0000"),
    ],
)
def test_a_bad_vector_is_refused(rows, changes, reason, table, read):
    table.add("a.parquet", posts(range(3)))
    table.delete("a.parquet", rows, **changes)
    with pytest.raises(stoker.InputError, match=rf"deletion vector of .*a\.parquet: .*{reason}"):
        read()


def test_a_vector_with_a_changed_row_is_refused(table, read):
    table.add("a.parquet", posts(range(3)))
    table.delete("a.parquet", [1])
    path = next(table.folder.glob("*.bin"))
    data = bytearray(path.read_bytes())
    data[-6] = 2
    path.write_bytes(data)
    with pytest.raises(stoker.InputError, match="checksum"):
        read()


def mapped_table(folder, mode):
    """Mapping began after the file was written. Then `text` and `title` swapped names, in the
    structs too, `gone` was dropped, and `again` was dropped and added again."""

    def members(first):
        return [
            field("text", "string", first, "title"),
            field("title", "string", first + 1, "text"),
            field("again", "string", first + 9),
        ]

    def stored(name, kind, number):
        # By id, a name in the file means nothing.
        name = {"text": "title", "title": "text"}.get(name, name) if mode == "id" else name
        return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})

    def stored_members(first):
        names = ["title", "text", "gone", "again"]
        return [stored(name, pa.string(), first + at) for at, name in enumerate(names)][::-1]

    def values(row):
        names = [member.name for member in stored_members(0)]
        return dict(zip(names, [f"{word} {row}" for word in "wxyz"], strict=True))

    fields = [
        field("id", "long", 1),
        *members(10),
        field("a b", struct_of(*members(20)), 2),
        field("list", array_of(struct_of(*members(30))), 3),
        field("map", map_of("string", struct_of(*members(40))), 4),
        field("renewed", struct_of(field("text", "string", 59)), 5),
        field("gone", "integer", 6),
    ]
    schema = [
        *stored_members(10),
        stored("col-2", pa.struct(stored_members(20)), 2),
        stored("col-3", pa.list_(pa.struct(stored_members(30))), 3),
        stored("col-4", pa.map_(pa.string(), pa.struct(stored_members(40))), 4),
        stored("col-5", pa.struct(stored_members(50)), 5),
        stored("col-1", pa.int64(), 1),
    ]
    rows = [
        {"col-1": row, **values(row), "col-2": values(row), "col-3": [None, values(row)]}
        | {"col-4": [("key", values(row))], "col-5": values(row)}
        for row in range(3)
    ]
    table = WrittenTable(folder, fields, ["columnMapping", "deletionVectors"], mode, ["gone"])
    table.add(
        "a.parquet", pa.Table.from_pylist([*rows, {"col-1": 3}], pa.schema(schema)), {"col-6": "7"}
    )
    table.delete("a.parquet", [1])
    return table


@pytest.mark.parametrize("mode", ["name", "id"])
def test_column_mapping_at_every_depth(mode, read, tiny_model, tmp_path):
    mapped_table(tmp_path / "table", mode)

    def expected(row):
        members = {"text": f"z {row}", "title": f"y {row}", "again": None}
        nested = {"a b": members, "list": [None, members], "map": [("key", members)]}
        return {"id": row, **members, **nested, "renewed": {"text": None}, "gone": 7}

    nulls = dict.fromkeys(expected(0)) | {"id": 3, "gone": 7}
    assert read() == [expected(0), expected(2), nulls]
    part = next(tmp_path.glob("out/part-*"))
    shown = pq.read_schema(part).to_string(truncate_metadata=False)
    assert "columnMapping" not in shown
    assert "field_id" not in shown

    assert read(column="a b.text", keep=["id"]) == [{"id": 0}, {"id": 2}, {"id": 3}]
    vectors = pq.read_table(tmp_path / "out")["embedding"].to_pylist()
    pq.write_table(pa.table({"text": ["z 0", "z 2", None]}), tmp_path / "plain.parquet")
    stoker.run(tiny_model, tmp_path / "plain.parquet", tmp_path / "plain", trivial=True)
    assert vectors == pq.read_table(tmp_path / "plain")["embedding"].to_pylist()


def test_mapping_by_id_refuses_a_file_without_ids(read, tmp_path):
    fields = [field("id", "long", 1, "id"), field("text", "string", 2, "text")]
    WrittenTable(tmp_path / "table", fields, ["columnMapping"], "id").add("a.parquet", posts([1]))
    with pytest.raises(stoker.InputError, match=r'a\.parquet has no field id for "id"'):
        read()


def spark_types(folder):
    footer = pq.read_metadata(next(folder.glob("part-*"))).metadata
    schema = json.loads(footer[b"org.apache.spark.sql.parquet.row.metadata"])
    return {column["name"]: column["type"] for column in schema["fields"]}


@pytest.mark.parametrize("feature", ["variantType", "variantType-preview"])
def test_variants_stay_variants_though_only_the_log_says_so(feature, read, tmp_path):
    variants = [field("v", "variant"), field("many", array_of("variant")), field("new", "variant")]
    table = WrittenTable(tmp_path / "table", POSTS + variants, [feature])
    parts = pa.struct([pa.field(name, pa.binary(), False) for name in ["value", "metadata"]])
    five = {"metadata": b"\x01\x00\x00", "value": b"\x0c\x05"}
    columns = {"v": pa.array([five, None], parts), "many": pa.array([[], [five]], pa.list_(parts))}
    table.add("a.parquet", posts([0, 1], **columns))
    assert read() == posts([0, 1], **columns, new=[None, None]).to_pylist()
    types = spark_types(tmp_path / "out")
    assert [types[column["name"]] for column in variants] == [column["type"] for column in variants]


def test_shredded_variants(read, tmp_path):
    import duckdb

    features = ["variantType", "variantShredding-preview", "deletionVectors"]
    table = WrittenTable(tmp_path / "table", [*POSTS, field("v", "variant")], features)
    rows = "select i as id, 'a' as text, {'n': i, 's': 'x'}::variant as v from range(3) as t(i)"
    options = "format parquet, shredding {'v': 'struct(n bigint)'}"
    duckdb.sql(f"copy ({rows}) to '{table.folder}/a.parquet' ({options})")
    table.add("a.parquet")
    table.delete("a.parquet", [1])
    read()
    values = duckdb.sql(f"select v from '{tmp_path}/out/*.parquet'").fetchall()
    assert values == [({"n": 0, "s": "x"},), ({"n": 2, "s": "x"},)]


def test_a_feature_that_is_not_in_use_changes_nothing(read, tmp_path):
    features = ["columnMapping", "deletionVectors", "variantType"]
    WrittenTable(tmp_path / "table", POSTS, features).add("a.parquet", posts([1, 2]))
    assert read() == posts([1, 2]).to_pylist()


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
