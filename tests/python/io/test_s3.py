"""s3:// for input and output, against a server on loopback."""

import io
import itertools
import json
import os
import random
import re
import signal
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from image_support import flat, noise, saved, write_processor
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from numbered_job import job_arguments, numbered_lines, start, wait_until
from s3_server import S3Server

BUCKET_NUMBERS = itertools.count()


class Bucket:
    def __init__(self, server):
        self.client = server.client
        self.name = f"bucket-{next(BUCKET_NUMBERS)}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self, prefix):
        listing = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for item in listing.get("Contents", []) if item["Key"][-1] != "/"]

    def ids(self, prefix):
        parts = [pq.read_table(io.BytesIO(self.get(key))) for key in self.keys(prefix + "part-")]
        return [i for part in parts for i in part["id"].to_pylist()]


@pytest.fixture(scope="module")
def server():
    server = S3Server()
    yield server
    server.stop()


@pytest.fixture
def bucket(server, monkeypatch):
    """Holds 600 rows under in/. Every stoker that the test starts is pointed at the server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    if server.gone.is_set():
        server.start()
    bucket = Bucket(server)
    for index in range(3):
        bucket.put(f"in/file {index}+ü.jsonl", numbered_lines(200, 200 * index))
    return bucket


@pytest.fixture
def folder_job(bucket, tiny_model):
    flags = ["--part-rows", 100, "--partitions", 1]
    return job_arguments(tiny_model, f"{bucket.url}/in/", f"{bucket.url}/out/", *flags)


def test_images_are_fetched_from_the_input_and_never_from_a_column(bucket, run_stoker, tmp_path):
    images = [noise(4, 4, seed=seed) for seed in range(3)]
    for index, image in enumerate(images):
        bucket.put(f"photos/{index} ü.png", saved(image))
    model = ["--model", "image_support:give_pixels", "--output", "-", "--max-errors", "100%"]
    model += ["--image-processor", write_processor(tmp_path, size=4)]

    def rows_of(*source, **options):
        ran = run_stoker(
            "run", *model, "--input", *source, cwd=Path(__file__).parents[1] / "support", **options
        )
        return [json.loads(line) for line in ran.stdout.splitlines()]

    rows = rows_of(f"{bucket.url}/photos/")
    assert [row["pixels"] for row in rows] == [flat(image) for image in images]
    assert rows[0]["path"] == f"{bucket.url}/photos/0 ü.png"
    [named] = rows_of("-", input=json.dumps({"path": rows[0]["path"]}))
    assert "URLs in a column are not fetched" in named["inference_error"]


def test_a_folder_is_sharded_refused_and_overwritten_as_on_disk(bucket, folder_job, run_stoker):
    bucket.put("out/notes.txt", "mine")
    run_stoker(*folder_job, "--shard", "1/2")
    assert not bucket.keys("out/_SUCCESS")
    run_stoker(*folder_job, "--shard", "0/2")
    assert bucket.get("out/_SUCCESS") == b""
    assert bucket.ids("out/") == list(range(600))

    assert "--prefix was" in run_stoker(*folder_job, "--prefix", "p", status=1).stderr
    run_stoker(*folder_job, "--prefix", "p", "--overwrite")
    assert bucket.ids("out/") == list(range(600))
    assert len(bucket.keys("out/")) == 8
    assert bucket.get("out/notes.txt") == b"mine"


def test_a_killed_run_is_resumed(server, bucket, folder_job, stoker_command, run_stoker, tmp_path):
    server.go_away_at("POST", "uploadId", 3)
    with start(stoker_command, folder_job) as process:
        wait_until(server.gone.is_set, process)
        process.kill()
    server.start()
    assert bucket.ids("out/") == list(range(200))

    run_stoker(*folder_job, "--stats", tmp_path / "stats.json")
    assert json.loads((tmp_path / "stats.json").read_text())["rows"] == 400
    assert bucket.ids("out/") == list(range(600))


@pytest.mark.parametrize("moment", [("GET", ".jsonl", 5), ("PUT", "partNumber", 3)])
def test_a_run_outlasts_a_short_outage(moment, server, bucket, folder_job, stoker_command):
    server.go_away_at(*moment)
    with start(stoker_command, folder_job) as process:
        wait_until(server.gone.is_set, process)
        assert server.gone.is_set()
        time.sleep(0.3)
        server.start()
        messages = process.communicate()[1]
    assert process.returncode == 0, messages
    assert bucket.ids("out/") == list(range(600))


def test_a_long_outage_ends_the_run_and_loses_no_part(server, bucket, folder_job, run_stoker):
    server.go_away_at("PUT", "partNumber", 3)
    failure = run_stoker(*folder_job, status=1, env={"AWS_MAX_ATTEMPTS": "2"})
    assert re.search(f"cannot (read|write) {bucket.url}/", failure.stderr), failure.stderr
    server.start()
    assert bucket.ids("out/") == list(range(200))
    assert not bucket.keys("out/_SUCCESS")
    run_stoker(*folder_job)
    assert bucket.ids("out/") == list(range(600))


def test_a_signal_ends_the_wait_for_the_server(server, folder_job, stoker_command):
    server.go_away_at("PUT", "partNumber")
    with start(stoker_command, folder_job) as process:
        wait_until(server.gone.is_set, process)
        process.send_signal(signal.SIGTERM)
        assert "interrupted" in process.communicate(timeout=20)[1]


def test_a_large_file_appears_whole_or_not_at_all(server, bucket, tiny_model, run_stoker):
    blobs = pa.table({"blob": [random.Random(i).randbytes(100_000) for i in range(120)]})
    source = io.BytesIO()
    pq.write_table(blobs.append_column("text", pa.array(["words"] * 120)), source)
    bucket.put("in.parquet", source.getvalue())
    arguments = job_arguments(tiny_model, f"{bucket.url}/in.parquet", f"{bucket.url}/out.parquet")

    server.go_away_at("PUT", "partNumber")
    run_stoker(*arguments, status=1, env={"AWS_MAX_ATTEMPTS": "1"})
    server.start()
    assert not bucket.keys("out")

    run_stoker(*arguments)
    assert pq.read_table(io.BytesIO(bucket.get("out.parquet")), columns=["blob"]) == blobs
    assert "--overwrite" in run_stoker(*arguments, status=1).stderr


@pytest.mark.parametrize("may_abort", [True, False])
def test_a_failed_job_completes_no_upload(
    may_abort, server, bucket, tiny_model, run_stoker, monkeypatch
):
    monkeypatch.setattr(server, "forbidden_method", None if may_abort else "DELETE")
    bucket.put("in/last.jsonl", '{"id": 600, "text": "cut off\n')
    arguments = job_arguments(tiny_model, f"{bucket.url}/in", f"{bucket.url}/out.csv")
    assert "--max-errors" in run_stoker(*arguments, "--max-errors", 0, status=1).stderr
    assert not bucket.keys("out")
    uploads = bucket.client.list_multipart_uploads(Bucket=bucket.name).get("Uploads", [])
    assert len(uploads) == (0 if may_abort else 1)


def test_folders_that_other_programs_have_marked_are_folders(bucket, folder_job, run_stoker):
    for marker in ["in", "in/", "in_$folder$", "out"]:
        bucket.put(marker, "")
    run_stoker(*folder_job)
    assert bucket.ids("out/") == list(range(600))


def test_wrong_places_are_named(server, bucket, tiny_model, run_stoker):
    def message(source, output):
        return run_stoker(*job_arguments(tiny_model, source, output), status=1).stderr

    assert "no bucket named missing" in message(f"{bucket.url}/in", "s3://missing/out")
    assert f"{bucket.url}/nothing does not exist" in message(f"{bucket.url}/nothing", "-")
    bucket.put("in//lost.jsonl", numbered_lines(1))
    assert f"keys begin {bucket.url}/in//" in message(f"{bucket.url}/in", "-")
    server.stop()
    assert f"cannot reach {bucket.url}/in:" in message(f"{bucket.url}/in", "-")


def test_an_object_that_is_replaced_during_the_job_stops_it(server, bucket, folder_job, run_stoker):
    def replace():
        content = numbered_lines(200).replace("post", "edit").encode()
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(bucket.name, "in/rows.jsonl", content)

    for key in bucket.keys("in/"):
        bucket.client.delete_object(Bucket=bucket.name, Key=key)
    bucket.put("in/rows.jsonl", numbered_lines(200))
    server.act_at(replace, "POST", "uploads")  # As the first part is begun.
    error = run_stoker(*folder_job, status=1).stderr
    assert "rows.jsonl: the file changed while it was being read" in error
    assert bucket.keys("out/") == []
