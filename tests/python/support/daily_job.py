"""A job that is run again and again with a model that tells what it was given, and its readers."""

import itertools
import json
import os
import zlib

import deltalake
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from api_support import stoker
from delta_log_support import query_rows

_TIMES = itertools.count(1_700_000_000)


def posts(ids, **columns):
    texts = pa.array([f"post {i}" for i in ids], pa.string())
    return pa.table({"id": pa.array(ids, pa.int64()), "text": texts, **columns})


def score_of(text):
    return zlib.crc32(text.encode())


def scored(*tables):
    """The rows that the output should have for these inputs."""
    rows = [row for table in tables for row in table.to_pylist()]
    rows = [row | {"score": score_of(row["text"]), "inference_error": None} for row in rows]
    return by_id(rows)


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])


def delta_rows(folder, version=None):
    return query_rows(deltalake.DeltaTable(folder, version))


def rows_in(folder):
    if (folder / "_delta_log").exists():
        return delta_rows(folder)
    assert (folder / "_SUCCESS").exists()
    if ds.dataset(folder).count_rows() == 0:  # pyarrow needs a key's value to learn its type.
        return []
    return by_id(ds.dataset(folder, partitioning="hive").to_table().to_pylist())


def logged_files(folder):
    return sorted(deltalake.DeltaTable(folder).file_uris())


def change_metadata(folder, change):
    """Commits `change(metadata, fields)`, as ALTER TABLE would."""
    commits = sorted((folder / "_delta_log").glob("*.json"))
    actions = [json.loads(line) for path in commits for line in path.read_text().splitlines()]
    metadata = [action["metaData"] for action in actions if "metaData" in action][-1]
    schema = json.loads(metadata["schemaString"])
    change(metadata, schema["fields"])
    lines = [{"commitInfo": {}}, {"metaData": metadata | {"schemaString": json.dumps(schema)}}]
    path = folder / "_delta_log" / f"{len(commits):020}.json"
    path.write_text("\n".join(map(json.dumps, lines)))


class DailyJob:
    def __init__(self, folder, **options):
        self.input, self.output = folder / "in", folder / "out"
        self.options = {"incremental": True, "quiet": True, **options}
        self.computed = []
        """The texts that the model was given in the last run."""
        self.on_batch = None
        self.model = self.new_model(self.computed)

    def new_model(self, computed, version=1):
        def score(text):
            computed.extend(text)
            if self.on_batch:
                self.on_batch(text)
            return {"score": [score_of(each) for each in text]}

        described = {"column": "text", "returns": ["score:int64"], "version": version}
        return stoker.wrap(
            lambda: score, device="cpu", threads=2, max_records_per_batch=10, **described
        )

    def put(self, name, rows):
        """Writes an input file, whose time no other has."""
        self.input.mkdir(exist_ok=True)
        pq.write_table(rows, path := self.input / f"{name}.parquet")
        os.utime(path, (next(_TIMES),) * 2)
        return rows

    def run(self, **options):
        self.computed.clear()
        return self.model.run(self.input, self.output, **self.options | options)

    def rows(self):
        return rows_in(self.output)

    def table(self):
        return deltalake.DeltaTable(self.output)
