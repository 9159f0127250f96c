"""Incremental, partitioned and Delta outputs on S3, Google Cloud Storage and Azure, on loopback."""

import io
import itertools
import os
from urllib.parse import unquote

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from api_support import stoker
from daily_job import DailyJob, change_metadata, posts, rows_in, scored

BUCKET_NUMBERS = itertools.count()
KEYS = ["a/b é+%", None, ".."]


class StoredJob(DailyJob):
    """Reads the output from a copy, since deltalake's queries keep the GIL from the server."""

    def __init__(self, server, new_folder):
        super().__init__(new_folder("unused"))
        self.server, self.bucket = server, f"daily{next(BUCKET_NUMBERS)}"
        self.url = server.make_bucket(self.bucket)
        self.input, self.output = f"{self.url}/in", f"{self.url}/out"
        self._new_folder = new_folder

    def put(self, name, rows):
        pq.write_table(rows, content := io.BytesIO())
        self.server.put(self.bucket, f"in/{name}.parquet", content.getvalue())
        return rows

    def upload(self, folder, prefix):
        there = self.server.objects(self.bucket)
        for path in folder.rglob("*"):
            if path.is_file() and (key := f"{prefix}/{path.relative_to(folder)}") not in there:
                self.server.put(self.bucket, key, path.read_bytes())

    def download(self):
        folder = self._new_folder("copy")
        for key, content in self.server.objects(self.bucket).items():
            if key.startswith("out/") and (content or key.endswith(("_SUCCESS", ".committed"))):
                (folder / key).parent.mkdir(parents=True, exist_ok=True)
                (folder / key).write_bytes(content)
        return folder / "out"

    def rows(self):
        return rows_in(self.download())

    def requests_of_run(self):
        requests = []
        self.server.watch = lambda _, url: requests.append(unquote(url))
        self.run()
        self.server.watch = None
        return requests


@pytest.fixture(params=["s3", "gcs", "azure"])
def job(request, servers, monkeypatch, tmp_path_factory):
    server, prefixes = servers[request.param], ("AWS_", "AZURE_", "GOOGLE_", "CLOUD_STORAGE_")
    for variable in [name for name in os.environ if name.startswith(prefixes)]:
        monkeypatch.delenv(variable)
    for variable, value in (servers["trap"].environment | server.environment).items():
        monkeypatch.setenv(variable, value)
    yield StoredJob(server, tmp_path_factory.mktemp)
    assert not servers["trap"].requests


@pytest.mark.parametrize("kind", ["parquet", "delta"])
def test_files_come_change_and_go(kind, job):
    job.options |= {"output_format": kind, "partition_by": ["k"], "partitions": 2}
    old = [job.put(f"old{n}", posts(range(3 * n, 3 * n + 3), k=KEYS)) for n in range(3)]
    assert [job.run(shard=f"{index}/2")["complete"] for index in (1, 0)] == [False, True]

    new = job.put("new", posts([9], k=["x"]))
    requests = job.requests_of_run()
    assert any("in/new" in url for url in requests)
    assert not [url for url in requests if "in/old" in url]
    assert (job.computed, job.rows()) == (["post 9"], scored(*old, new))

    old[0] = job.put("old0", posts([1, 10], k=KEYS[:2]))
    job.run()
    assert (job.computed, job.rows()) == (["post 10"], scored(*old, new))

    for key in job.server.objects(job.bucket):
        if key.startswith("in/"):
            job.server.remove(job.bucket, key)
    with pytest.raises(stoker.InputError, match="missing_files"):
        job.run()
    job.run(missing_files="keep")
    assert job.rows() == scored(*old, new)

    last = job.put("last", posts([11], k=["x"]))
    job.run(overwrite=True)
    assert job.rows() == scored(last)


def test_a_delta_table_is_mirrored_into_one_that_the_team_alters(job, tmp_path):
    def mirror(rows, **options):
        deltalake.write_deltalake(tmp_path / "table", rows, **options)
        job.upload(tmp_path / "table", "in")
        job.run(output_format="delta")

    mirror(posts([1]))
    note = {"name": "note", "type": "string", "nullable": True, "metadata": {}}
    change_metadata(copy := job.download(), lambda _, fields: fields.append(note))
    job.upload(copy, "out")
    mirror(posts([2], tag=["x"]), mode="append", schema_mode="merge")
    rows = scored(posts([1, 2], tag=[None, "x"]))
    assert (job.computed, job.rows()) == (["post 2"], [{"note": None} | row for row in rows])

    deltalake.DeltaTable(copy := job.download()).optimize.compact()
    job.upload(copy, "out")
    mirror(posts([2, 3]), mode="overwrite", schema_mode="overwrite")
    rows = scored(posts([2, 3]))
    assert (job.computed, job.rows()) == (["post 3"], [{"note": None} | row for row in rows])


@pytest.mark.parametrize("job", ["s3"], indirect=True)
def test_a_column_is_widened_by_writing_every_part_again(job):
    rows = [job.put("a", posts([1], n=pa.array([7], pa.int32())))]
    job.run(output_format="delta")
    rows.append(job.put("b", posts([2], n=[2**40])))
    job.run()
    assert (job.computed, job.rows()) == (["post 2"], scored(*rows))
