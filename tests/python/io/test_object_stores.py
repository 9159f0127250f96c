"""gs:// on an emulator, and abfss:// on a mock with either namespace, for input and output."""

import io
import itertools
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import unquote

import azure_server
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gcs_server import GcsServer
from loopback_server import Trap
from numbered_job import job_arguments, numbered_lines, start

stoker = pytest.importorskip("stoker", reason="the wheel is not installed")

BUCKET_NUMBERS = itertools.count()
PARTS = {"part_rows": 100, "partitions": 1}
on_azure = pytest.mark.parametrize("bucket", ["flat"], indirect=True)
on_gcs = pytest.mark.parametrize("bucket", ["gcs"], indirect=True)


class Bucket:
    def __init__(self, server, kind):
        self.server = server
        self.name = f"bucket{next(BUCKET_NUMBERS)}"
        self.url = server.make_bucket(self.name)
        self.is_gcs = kind == "gcs"
        if kind == "hierarchical":
            server.hierarchical.add(self.name)
        self.last_request_of_upload = ("PUT", "upload_id" if self.is_gcs else "comp=blocklist")

    def put(self, key, content):
        self.server.put(self.name, key, content.encode() if isinstance(content, str) else content)

    def files(self, prefix):
        objects = self.server.objects(self.name).items()
        return {key: data for key, data in objects if key.startswith(prefix) and key[-1] != "/"}

    def ids(self, prefix):
        parts = [pq.read_table(io.BytesIO(data)) for data in self.files(prefix + "part-").values()]
        return [i for part in parts for i in part["id"].to_pylist()]


@pytest.fixture(scope="module")
def servers():
    servers = {"gcs": GcsServer(), "azure": azure_server.AzureServer(), "trap": Trap()}
    yield servers
    for server in servers.values():
        server.stop()


@pytest.fixture(params=["gcs", "flat", "hierarchical"])
def bucket(request, servers, monkeypatch):
    """Holds 600 rows under in/, some of them in a folder that has no marker."""
    for name in [name for name in os.environ if name.startswith(("AZURE_", "CLOUD_STORAGE_"))]:
        monkeypatch.delenv(name)
    for server in servers.values():
        server.watch = None
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
    bucket = Bucket(servers["gcs" if request.param == "gcs" else "azure"], request.param)
    for index, name in enumerate(["a 100%+ü?token=1", "b", "c/deep/d"]):
        bucket.put(f"in/{name}.jsonl", numbered_lines(200, 200 * index))
    yield bucket
    assert not servers["trap"].requests


@pytest.fixture
def run(bucket, tiny_model):
    """Takes paths within the bucket, or whole ones."""
    with stoker.load(tiny_model, trivial=True) as model:

        def run(source="in", output="out", **options):
            source, output = (p if ":/" in p else f"{bucket.url}/{p}" for p in (source, output))
            return model.run(source, output, column="text", quiet=True, **options)

        yield run


def test_a_folder_is_sharded_refused_and_overwritten_as_on_disk(bucket, run):
    for key in ["out/notes.txt", "in-old/a.txt", "out-old/a.txt"]:
        bucket.put(key, "mine")
    assert not run(shard="1/2", **PARTS)["complete"]
    assert not bucket.files("out/_SUCCESS")
    assert run(shard="0/2", **PARTS)["complete"]
    assert bucket.ids("out/") == list(range(600))

    with pytest.raises(stoker.OutputError, match="`prefix` was"):
        run(prefix="p", **PARTS)
    run(prefix="p", overwrite=True, **PARTS)
    assert bucket.ids("out/") == list(range(600))
    files = bucket.files("out/")
    assert (len(files), files["out/_SUCCESS"], files["out/notes.txt"]) == (8, b"", b"mine")


def test_a_killed_run_is_resumed_under_another_spelling(bucket, run, tiny_model, stoker_command):
    def kill():
        process.kill()
        return 400

    bucket.server.act_at(kill, *bucket.last_request_of_upload, count=3)
    flags = ["--part-rows", 100, "--partitions", 1]
    job = job_arguments(tiny_model, f"{bucket.url}/in", f"{bucket.url}/out", *flags)
    with start(stoker_command, job) as process:
        assert process.wait() < 0, process.stderr.read()
    assert bucket.ids("out/") == list(range(200))

    other = bucket.url.replace("gs:", "gcs:").replace("abfss:", "abfs:")
    assert run(f"{other}//in/", f"{other}/out/", **PARTS)["rows"] == 400
    assert bucket.ids("out/") == list(range(600))
    assert len(bucket.files("out/")) == 7
    with pytest.raises(stoker.UsageError, match="overlaps the input"):
        run("in", f"{other}/out/../in/results")


def test_a_file_is_replaced_whole_or_not_at_all(bucket, run):
    blobs = pa.table({"blob": [random.Random(i).randbytes(100_000) for i in range(120)]})
    source = io.BytesIO()
    pq.write_table(blobs.append_column("text", pa.array(["words"] * 120)), source)
    bucket.put("in.parquet", source.getvalue())
    bucket.put("in/last.jsonl", '{"id": 600, "text": "cut off\n')
    bucket.put("out.parquet", "earlier")

    with pytest.raises(stoker.OutputError, match="already exists"):
        run("in.parquet", "out.parquet")
    with pytest.raises(stoker.Error, match="max_errors"):
        run("in", "out.parquet", overwrite=True, max_errors=0)
    bucket.server.act_at(lambda: 403, "PUT", "upload_id" if bucket.is_gcs else "blockid", count=2)
    with pytest.raises(stoker.OutputError, match=f"cannot write {bucket.url}/out.parquet"):
        run("in.parquet", "out.parquet", overwrite=True)
    assert bucket.files("out") | bucket.files(".") == {"out.parquet": b"earlier"}

    run("in.parquet", "out.parquet", overwrite=True)
    [written] = (bucket.files("out") | bucket.files(".")).values()
    assert pq.read_table(io.BytesIO(written), columns=["blob"]) == blobs


def test_an_object_that_is_replaced_during_the_job_stops_it(bucket, run):
    def replace():
        bucket.put("in/b.jsonl", numbered_lines(200, 200).replace("post", "edit"))

    bucket.server.act_at(replace, "POST" if bucket.is_gcs else "PUT", "part-")
    with pytest.raises(stoker.InputError, match=r"b\.jsonl: the file changed while it was being"):
        run("in/b.jsonl", **PARTS)
    assert not bucket.files("out/")


def test_patterns_side_files_and_delta_tables(bucket, run, tmp_path):
    from deltalake import write_deltalake

    run("**/[bd].jsonl", "some.jsonl", stats=f"{bucket.url}/stats.json")
    rows = bucket.files("some")["some.jsonl"].splitlines()
    assert [json.loads(row)["id"] for row in rows] == list(range(200, 600))
    assert json.loads(bucket.files("stats")["stats.json"])["rows"] == 400
    with pytest.raises(stoker.UsageError, match="would be taken for input"):
        run(stats=f"{bucket.url}/in/stats.json")

    for ids in [[0, 1], [2, 3, 4]]:
        write_deltalake(tmp_path, pa.table({"id": ids, "text": ["a"] * len(ids)}), mode="overwrite")
    for file in tmp_path.rglob("*.*"):
        bucket.put(f"table #2/{file.relative_to(tmp_path)}", file.read_bytes())
    run("table #2")
    assert bucket.ids("out/") == [2, 3, 4]


@pytest.mark.parametrize("lists_vectors", [True, False])
def test_deletion_vectors(lists_vectors, bucket, tiny_model, tmp_path):
    """In a process of its own: deltalake's file system holds the GIL, which the server needs."""
    from delta_tables import WrittenTable, field

    table = WrittenTable(
        tmp_path, [field("id", "long"), field("text", "string")], ["deletionVectors"]
    )
    table.add("a.parquet", pa.table({"id": range(5), "text": ["a"] * 5}))
    table.delete("a.parquet", [1, 4], prefix="ab")
    for file in tmp_path.rglob("*.*"):
        bucket.put(f"table #2/{file.relative_to(tmp_path)}", file.read_bytes())
    hide = "" if lists_vectors else "delta_tables.hide_deletion_vectors(pytest.MonkeyPatch()); "
    script = (
        f"import delta_tables, pytest, stoker, sys; {hide}stoker.run(*sys.argv[1:], trivial=True)"
    )
    job = [tiny_model, f"{bucket.url}/table #2", f"{bucket.url}/out"]
    subprocess.run(
        [sys.executable, "-c", script, *job], cwd=Path(azure_server.__file__).parent, check=True
    )
    assert bucket.ids("out/") == [0, 2, 3]


@on_azure
def test_an_empty_blob_may_mark_a_folder(bucket, run):
    bucket.put("in", "")
    bucket.put("in/c", "")
    run("in")
    assert bucket.ids("out/") == list(range(600))


@on_azure
def test_a_marked_folder_that_cannot_be_listed_is_not_read_as_an_empty_file(bucket, run):
    bucket.put("more.jsonl", "")
    bucket.put("more.jsonl/part-0.jsonl", numbered_lines(10, 600))
    bucket.server.watch = lambda _, url: 403 if "prefix=more.jsonl/" in unquote(url) else None
    with pytest.raises(stoker.InputError, match=r"cannot list .*/more\.jsonl"):
        run("more.jsonl")


@pytest.mark.parametrize("bucket", ["flat", "hierarchical"], indirect=True)
def test_an_empty_file_is_no_folder(bucket, run):
    bucket.put("out.jsonl", "")
    with pytest.raises(stoker.OutputError, match="already exists"):
        run("in", f"{bucket.url}/out.jsonl")


def test_wrong_places_are_named(bucket, run):
    missing = bucket.url.replace(bucket.name, "missing")
    with pytest.raises(stoker.InputError, match=f"cannot reach {missing}/out: .* named missing"):
        run("in", f"{missing}/out")
    with pytest.raises(stoker.InputError, match=f"{bucket.url}/nothing does not exist"):
        run("nothing")


@on_gcs
def test_a_run_outlasts_an_outage_that_the_sdk_gives_up_on(bucket, run):
    def begin_outage():
        end = time.monotonic() + 3
        bucket.server.watch = lambda *_: 503 if time.monotonic() < end else None
        return 503

    bucket.server.act_at(begin_outage, "GET", "alt=media")
    run()
    assert bucket.ids("out/") == list(range(600))


@on_gcs
def test_an_object_that_the_store_would_unpack_is_refused(bucket, run):
    bucket.server.storage.objects[bucket.name]["in/b.jsonl"]["contentEncoding"] = "gzip"
    with pytest.raises(stoker.InputError, match=r"in/b\.jsonl: .* Content-Encoding: gzip"):
        run()


@on_azure
def test_a_part_that_is_still_being_copied_does_not_count(bucket, run):
    run(shard="0/2", **PARTS)
    first = min(bucket.files("out/part-"))
    bucket.put(first, b"")
    assert not run(shard="1/2", **PARTS)["complete"]
    assert run(**PARTS)["rows"] == 100
    assert bucket.ids("out/") == list(range(600))


@on_azure
def test_the_lease_of_a_killed_run_is_waited_out(bucket, run_stoker, tiny_model):
    bucket.put("out/_SUCCESS", b"")
    marker = bucket.server.containers[bucket.name]["out/_SUCCESS"]
    marker.is_leased = True
    bucket.server.act_at(lambda: setattr(marker, "is_leased", False), "PUT", "comp=lease", count=3)
    job = job_arguments(tiny_model, f"{bucket.url}/in", f"{bucket.url}/out", "--quiet")
    assert run_stoker(*job).stderr == ""
    assert bucket.server.watch is None
    assert bucket.ids("out/") == list(range(600))


@pytest.mark.parametrize("bucket", ["flat", "hierarchical"], indirect=True)
def test_a_sas_token_is_used_and_never_shown(bucket, run, monkeypatch, tmp_path):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", bucket.server.endpoint)
    monkeypatch.setenv("AZURE_STORAGE_SAS_TOKEN", f"?{azure_server.SAS_TOKEN}\n")
    run(stats=tmp_path / "stats.json", report=tmp_path / "report.html")
    assert bucket.ids("out/") == list(range(600))
    for content in [*bucket.files("out/").values(), *(f.read_bytes() for f in tmp_path.iterdir())]:
        assert b"sig=" not in content

    bucket.put("table/_delta_log/00000000000000000000.json", "{}")
    for source, method, words in [("in", "HEAD", "b.jsonl"), ("table", "GET", "0.json")]:
        bucket.server.watch = lambda m, url, at=(method, words): m == at[0] and at[1] in url and 403
        with pytest.raises(stoker.InputError, match=f"{bucket.url}/{source}.*403") as failure:
            run(source, "other")
        assert "sig=" not in str(failure.value)


@on_azure
def test_a_wrong_key_is_named_as_the_cause(bucket, run, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", bucket.server.endpoint)
    monkeypatch.setenv("AZURE_STORAGE_KEY", "d3Jvbmc=")
    with pytest.raises(stoker.InputError, match=f"{bucket.url}/out.*AuthenticationFailed"):
        run()
    monkeypatch.setenv("AZURE_STORAGE_KEY", azure_server.KEY)
    assert run()["rows"] == 600
