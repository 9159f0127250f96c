"""Committing to a Delta table on S3, Google Cloud Storage and Azure, with servers on loopback."""

import itertools
import os
from datetime import datetime

import azure_server
import deltalake
import pyarrow as pa
import pytest
from delta_log_support import IDS, Table, protocol_with

from stoker import OutputError
from stoker._delta_log import DeltaLog, Layout

BUCKET_NUMBERS = itertools.count()
KEYED = IDS.append(pa.field("k", pa.string()))
NO_KEY = '{"disable_oauth":true,"client_email":"","private_key":"","private_key_id":""}'
on_s3 = pytest.mark.parametrize("table", ["s3"], indirect=True)


@pytest.fixture(params=["s3", "gcs", "azure"])
def table(request, servers, monkeypatch, tmp_path_factory):
    """With the options that `delta_storage_options` gives for such a server."""
    server, name = servers[request.param], f"delta{next(BUCKET_NUMBERS)}"
    for variable in [v for v in os.environ if v.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
        monkeypatch.delenv(variable)
    for variable, value in (servers["trap"].environment | server.environment).items():
        monkeypatch.setenv(variable, value)

    url = server.make_bucket(name)
    options = {
        "s3": {"aws_region": "us-east-1", "aws_endpoint": server.url},
        "gcs": {
            "google_base_url": server.url,
            "google_skip_signature": "true",
            "google_service_account_key": NO_KEY,
        },
        "azure": {
            "azure_storage_account_key": azure_server.KEY,
            "azure_storage_endpoint": f"{server.url}/{azure_server.ACCOUNT}",
        },
    }[request.param]
    table = Table(f"{url}/t", options | {"allow_http": "true"})
    table.server = server
    table.rows = lambda: copy_of(server.objects(name), tmp_path_factory.mktemp("copy")).rows()
    table.put = lambda path, content: server.put(name, f"t/{path}", content)
    table.get = lambda path: server.objects(name).get(f"t/{path}")
    yield table
    assert not servers["trap"].requests


def copy_of(objects, folder):
    """deltalake's queries keep the GIL, which a server in this process needs."""
    table = Table(folder)
    for key, content in objects.items():
        table.put(key.removeprefix("t/"), content)
    return table


def paths(table):
    return [file.path for file in table.log.read().files]


def test_files_are_added_removed_and_replaced(table):
    assert table.log.read() is None
    first, second = table.part([1], "k=a%2Fb é*/", ["a/b é*"]), table.part([2], "k=b/", [None])
    assert table.commit([first, second], [], KEYED, ["k"])
    assert table.actions(0, "add")[0]["path"] == "k=a%252Fb%20%C3%A9%2A/part-0.parquet"
    identity = table.open().metadata().id

    third = table.part([3], "k=c/", ["c"])
    assert table.commit([third], [first], KEYED, ["k"])
    assert (table.log.read()[:2], paths(table)) == ((1, 2), [second.path, third.path])

    renamed = KEYED.set(0, pa.field("key", pa.int8()))
    assert table.commit([first], [], renamed, ["k"], replaces_all=True)
    assert (table.log.read()[:2], paths(table)) == ((2, 3), [first.path])
    assert [field.name for field in table.open().schema().fields] == ["key", "k"]
    assert table.open().metadata().id == identity


@pytest.mark.parametrize("version", [0, 1])
def test_a_commit_that_arrives_second_changes_nothing(version, table, tmp_path):
    if version:
        table.commit([table.part([1])])
    name, theirs = f"_delta_log/{version:020}.json", b'{"commitInfo":{"operation":"theirs"}}'
    if not version:
        other = Table(tmp_path)
        other.commit()
        theirs = other.get(name)

    table.server.act_at(lambda: table.put(name, theirs), "PUT", f"{version:020}")
    assert not table.commit([table.part([2])])
    assert (table.get(name), table.open().version()) == (theirs, version)


@on_s3
def test_a_commit_whose_answer_is_lost_counts(table, monkeypatch):
    def lose_answer(*arguments, **options):
        commit(*arguments, **options)
        raise OSError("timed out")

    table.commit([table.part([1])])
    commit = deltalake.DeltaTable.create_write_transaction
    monkeypatch.setattr(deltalake.DeltaTable, "create_write_transaction", lose_answer)
    assert table.commit([table.part([2])])
    assert table.ids() == [1, 2]

    monkeypatch.setattr(table.server, "forbidden_method", "PUT")
    with pytest.raises(OutputError, match=r"cannot write the Delta table s3://.*403"):
        table.commit()


@on_s3
@pytest.mark.parametrize("replaces_all", [False, True])
def test_new_columns_and_features_come_a_version_ahead(replaces_all, table):
    old = pa.table({"id": [1], "s": [{"a": 1}]})
    table.commit([table.part(old)], schema=old.schema)
    row = {"id": 2, "s": {"a": 2, "b": "x"}, "at": datetime(2026, 1, 2)}
    new = pa.Table.from_pylist([row])
    assert table.commit([table.part(new)], schema=new.schema, replaces_all=replaces_all)
    kept = [] if replaces_all else [{"id": 1, "s": {"a": 1, "b": None}, "at": None}]
    assert table.rows() == [*kept, row]
    assert table.log.read()[:2] == (2, 2)
    assert not table.actions(1, "add") + table.actions(1, "remove") + table.actions(1, "txn")


@on_s3
def test_checkpoints_are_written(table):
    properties = {"delta.checkpointInterval": "2"}
    deltalake.DeltaTable.create(
        table.folder, IDS, configuration=properties, storage_options=table.options
    )
    table.commit([table.part([1])])
    assert table.get(f"_delta_log/{1:020}.checkpoint.parquet")


@on_s3
def test_what_deltalake_cannot_commit_is_refused(table, monkeypatch):
    narrow = pa.schema({"id": pa.int32()})
    part = table.part(pa.table([range(30)], narrow))
    table.commit([part, table.part(pa.table([[40]], narrow))], schema=narrow)
    with pytest.raises(OutputError, match="from integer to long"):
        table.check(Layout(IDS, []))
    with pytest.raises(OutputError, match="unlike --partition-by"):
        table.check(Layout(KEYED, ["k"], replaces_all=True))

    table.delete_by_vector()
    with pytest.raises(OutputError, match="REORG TABLE"):
        table.commit([], [part], narrow)
    assert table.commit([table.part([50])], replaces_all=True)
    assert table.ids() == [50]

    add = {"path": "é.parquet", "size": 1, "partitionValues": {}, "modificationTime": 0}
    table.commit_as_another({"add": add | {"dataChange": True}})
    with pytest.raises(OutputError, match=r"cannot remove é\.parquet"):
        table.commit([], table.log.read().files[-1:])

    table.commit_as_another(protocol_with(["allowColumnDefaults"]))
    with pytest.raises(OutputError, match="allowColumnDefaults"):
        table.check(Layout(IDS, []))

    monkeypatch.setattr(deltalake, "__version__", "1.5.1")
    with pytest.raises(OutputError, match=r"needs deltalake 1\.7"):
        DeltaLog(table.folder)
