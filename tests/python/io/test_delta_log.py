"""Committing to a Delta table on a file system, with the pinned and the oldest deltalake."""

import errno
import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest
from delta_log_support import IDS, Table, protocol_with

from stoker import OutputError
from stoker._delta_log import DeltaLog, File, Layout
from stoker._packages import is_before

KEYED = IDS.append(pa.field("k", pa.string()))


@pytest.fixture
def table(tmp_path):
    return Table(tmp_path / "a table é")


def test_files_are_added_and_removed_in_one_version(table):
    assert table.log.read() is None
    table.check(Layout(IDS, []))
    assert not Path(table.folder).exists()

    first, second, third = table.part([1, 2]), table.part([3]), table.part([4])
    assert table.commit([first, second])
    assert table.commit([third], [first])
    assert table.ids() == [3, 4]
    assert table.log.read() == (1, 2, [second, third])
    assert len(list(Path(table.folder).rglob("*.parquet"))) == 3

    with pytest.raises(OutputError, match=f"has no file {first.path}"):
        table.commit([], [first])
    with pytest.raises(OutputError, match=f"already has the file {third.path}"):
        table.commit([third], replaces_all=True)
    assert table.commit(replaces_all=True)
    assert table.log.read() == (2, 3, [])


@pytest.mark.parametrize("has_links", [True, False])
def test_one_of_several_commits_to_a_version_wins(has_links, table, monkeypatch):
    link, all_ready = os.link, threading.Barrier(4)

    def link_together(*paths):
        all_ready.wait(60)
        if not has_links:
            raise OSError(errno.ENOSYS, "Function not implemented")
        link(*paths)

    def commit(part, version):
        return table.log.commit(Layout(IDS, [], True), version, part.rows, [part])

    monkeypatch.setattr(os, "link", link_together)
    for version in [None, 0]:
        parts = [table.part(range(rows)) for rows in range(1, 5)]
        with ThreadPoolExecutor(4) as pool:
            [winner] = [
                p
                for p, won in zip(parts, pool.map(commit, parts, [version] * 4), strict=True)
                if won
            ]
        assert table.log.read()[1:] == (winner.rows, [winner])
        assert not commit(table.part([9]), version)
    assert len(list(Path(table.folder, "_delta_log").iterdir())) == 2


def test_a_full_disk_leaves_the_old_version(table, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    table.commit([table.part([1])])
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OutputError, match=r"a table é.*No space left"):
        table.commit([table.part([2])])
    assert len(list(Path(table.folder, "_delta_log").iterdir())) == 1


def test_paths_are_escaped(table):
    part = table.part([1], "k=a%2Fb é+=#/", ["a/b é+=#"])
    null = table.part([2], "k=__HIVE_DEFAULT_PARTITION__/", [None])
    table.commit([part, null], schema=KEYED, partition_by=["k"])
    assert table.actions(0, "add")[0]["path"] == "k=a%252Fb%20%C3%A9+=%23/part-0.parquet"
    assert table.rows() == [{"id": 1, "k": "a/b é+=#"}, {"id": 2, "k": None}]
    assert {file.path for file in table.log.read().files} == {part.path, null.path}
    table.commit([], [part], KEYED, ["k"])
    assert table.ids() == [2]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (pa.bool_(), "true"),
        (pa.int32(), "-3"),
        (pa.date32(), "2026-01-02"),
        (pa.decimal128(12, 9), "0.000000001"),
        (pa.timestamp("us"), "2026-01-02 03:04:05.000006"),
        (pa.timestamp("us", "UTC"), "2026-01-02T03:04:05.000006Z"),
        (pa.string(), None),
    ],
)
def test_a_removal_repeats_the_partition_value(kind, text, table):
    schema, part = IDS.append(pa.field("k", kind)), table.part([1], "k=x/", [text])
    table.commit([part], [], schema, ["k"])
    table.commit([], [part], schema, ["k"])
    assert table.actions(1, "remove")[0]["partitionValues"] == {"k": text}


def test_every_type_reads_back(table):
    moment = datetime(2026, 1, 2, 3, 4, 5, 6)
    row = {"id": 1, "f": 0.5, "b": b"\xff", "day": date(2026, 1, 2), "price": Decimal("1.50")}
    row |= {"local": moment, "instant": moment.replace(tzinfo=timezone.utc), "s": {"a b": [True]}}
    rows = pa.Table.from_pylist([row])
    rows = rows.append_column("v", pa.array([[0.25]], pa.list_(pa.float32())))
    rows = rows.append_column("m", pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())))
    table.commit([table.part(rows)], schema=rows.schema)
    assert table.rows() == rows.to_pylist()
    assert table.open().protocol().reader_features == ["timestampNtz"]


def test_a_variant_column_brings_its_feature(table):
    parts = pa.struct({"metadata": pa.binary(), "value": pa.binary()})
    variant = pa.field("v", parts, metadata={"stoker:parquet_type": "VARIANT"})
    table.commit([table.part([1])])
    table.commit(schema=IDS.append(pa.field("list", pa.list_(variant))))
    assert table.actions(1, "protocol") == [
        protocol_with(["appendOnly", "invariants", "variantType"], ["variantType"])["protocol"]
    ]
    fields = json.loads(table.open().schema().to_json())["fields"]
    assert fields[1]["type"]["elementType"] == "variant"


def test_the_schema_changes_and_the_rest_stays(table):
    def described():
        now = table.open().metadata()
        comment = table.open().schema().fields[0].metadata
        return now.id, now.name, now.description, now.configuration, now.created_time, comment

    theirs = pa.schema([pa.field("id", pa.int64(), metadata={"comment": "the key"})])
    properties = {"delta.enableChangeDataFeed": "true"}
    deltalake.write_deltalake(
        table.folder, pa.table([[1]], theirs), name="n", description="d", configuration=properties
    )
    before = described()
    assert table.log.read()[:2] == (0, 0)

    table.commit([table.part(pa.table([[2**40], ["b"]], KEYED))], schema=KEYED)
    assert table.rows() == [{"id": 1, "k": None}, {"id": 2**40, "k": "b"}]
    for layout, words in [
        (Layout(IDS, []), "'k' is not among"),
        (Layout(KEYED.set(0, pa.field("id", pa.float64())), []), "'id' would change from long"),
        (Layout(KEYED, ["k"]), "partitioned by nothing"),
    ]:
        with pytest.raises(OutputError, match=f"{words}.*--overwrite"):
            table.check(layout)
        table.check(layout._replace(replaces_all=True))

    table.commit([table.part([3])], table.log.read().files)
    assert table.rows() == [{"id": 3}]
    table.commit([table.part([4], "k=a/", ["a"])], [], KEYED, ["k"], replaces_all=True)
    assert table.rows() == [{"id": 4, "k": "a"}]
    assert (table.open().version(), described()) == (3, before)

    table.commit([table.part([5], "k=b/", ["b"])], table.log.read().files, KEYED, ["k"])
    feed = table.open().load_cdf(4).read_all()
    columns = (feed[name].to_pylist() for name in ("id", "k", "_change_type"))
    assert set(zip(*columns, strict=True)) == {(4, "a", "delete"), (5, "b", "insert")}


@pytest.mark.parametrize(
    ("features", "properties", "column", "words"),
    [
        (["rowTracking", "domainMetadata"], {}, {}, "feature rowTracking"),
        (["checkConstraints"], {"delta.constraints.c": "id > 0"}, {}, "delta.constraints.c"),
        (["appendOnly"], {"delta.appendOnly": "true"}, {}, "delta.appendOnly"),
        (["appendOnly"], {"delta.setTransactionRetentionDuration": "interval 1 day"}, {}, "Durat"),
        (["invariants"], {}, {"nullable": False}, "'id' with NOT NULL"),
        (["generatedColumns"], {}, {"metadata": {"delta.generationExpression": "1"}}, "generated"),
        (["identityColumns"], {}, {"metadata": {"delta.identity.start": 1}}, "identity"),
        (
            ["columnMapping"],
            {"delta.columnMapping.mode": "name"},
            {"metadata": {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": "id"}},
            "delta.columnMapping.mode",
        ),
    ],
)
def test_rules_that_plain_files_cannot_keep_are_refused(features, properties, column, words, table):
    table.commit([table.part([1])])
    protocol = protocol_with(features, [name for name in features if name == "columnMapping"])
    table.commit_as_another(protocol)
    if "rowTracking" not in features:  # The others are harmless until they are used.
        assert table.commit([table.part([2])])

    [metadata] = table.actions(0, "metaData")
    schema = json.loads(metadata["schemaString"])
    schema["fields"][0] |= column
    metadata |= {"configuration": properties, "schemaString": json.dumps(schema)}
    table.commit_as_another({"metaData": metadata})
    with pytest.raises(OutputError, match=words):
        table.check(Layout(IDS, [], replaces_all=True))
    with pytest.raises(OutputError, match=words):
        table.commit([], table.log.read().files[:1])


def test_a_table_that_others_have_compacted_vacuumed_and_deleted_from(table):
    parts = [table.part([i, i + 10], "k=a%20b%25é/", ["a b%é"]) for i in range(3)]
    table.commit(parts, [], KEYED, ["k"])
    table.open().optimize.compact()
    table.open().delete("id = 11")
    table.open().vacuum(0, dry_run=False, enforce_retention_duration=False)
    table.open().create_checkpoint()

    _, generation, [file] = table.log.read()
    assert (generation, file.rows) == (1, 5)
    assert Path(table.folder, file.path).stat().st_size == file.size
    table.commit([table.part([7], "k=c/", ["c"])], [file], KEYED, ["k"])
    assert table.ids() == [7]


def test_a_file_with_a_deletion_vector(table):
    part = table.part(range(30), "a b%25/")
    table.commit([part, table.part([40])])
    table.delete_by_vector()
    table.commit([table.part([41])])
    assert [file.rows for file in table.log.read().files] == [24, 1, 1]
    if is_before(deltalake, "1.7"):
        with pytest.raises(OutputError, match=r"needs deltalake 1\.7"):
            table.commit([], [part])
    else:
        table.commit([], [part])
        assert table.ids() == [40, 41]


def test_a_file_without_statistics_and_with_other_escapes(table):
    part = table.part([1], "é=/")
    table.commit([table.part([2])])
    add = {"path": "é%3d/part-0.parquet", "size": part.size, "partitionValues": {}}
    table.commit_as_another({"add": add | {"modificationTime": 0, "dataChange": True}})
    assert File(part.path, part.size, -1) in table.log.read().files
    table.commit([], [part])
    assert table.ids() == [2]


def test_a_checkpoint_stands_in_for_earlier_commits(table):
    deltalake.DeltaTable.create(table.folder, IDS, configuration={"delta.checkpointInterval": "3"})
    parts = [table.part([i]) for i in range(5)]
    for index, part in enumerate(parts):
        table.commit([part], parts[:1] if index == 1 else [])
    for version in range(5):
        Path(table.folder, f"_delta_log/{version:020}.json").unlink()
    assert table.log.read() == (5, 5, parts[1:])


def test_a_damaged_log_is_not_taken_for_no_table(table):
    table.commit([table.part([1])])
    Path(table.folder, f"_delta_log/{0:020}.json").write_text("{")
    with pytest.raises(OutputError, match="cannot read the log of the Delta table"):
        table.log.read()


def test_errors_say_what_to_install_and_hide_queries(table, monkeypatch):
    def fail(*arguments, **options):
        raise OSError("GET http://127.0.0.1/log?sig=secret failed")

    monkeypatch.setattr(deltalake, "DeltaTable", fail)
    with pytest.raises(OutputError, match=r"127\.0\.0\.1/log failed") as caught:
        table.log.read()
    assert caught.value.__suppress_context__
    with pytest.raises(OutputError, match="%41"):
        DeltaLog(table.folder + "%41").read()
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(OutputError, match="install the package deltalake"):
        DeltaLog(table.folder)


@pytest.mark.parametrize("error", ["DeltaError", "TableNotFoundError"])
def test_a_first_commit_that_arrives_while_the_log_is_opened(error, table, monkeypatch):
    def overtaken(*_, **__):
        monkeypatch.undo()
        table.commit([table.part([1])])
        raise getattr(deltalake.exceptions, error)("No table version found.")

    monkeypatch.setattr(deltalake, "DeltaTable", overtaken)
    assert table.log.read().version == 0
