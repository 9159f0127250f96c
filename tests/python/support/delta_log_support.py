"""A table that is written through stoker's `DeltaLog`, and read back by deltalake."""

import io
import itertools
import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

from stoker._delta_log import DeltaLog, File, Layout

IDS = pa.schema({"id": pa.int64()})


def query_rows(table):
    """By id. `to_pyarrow_table` can abort the interpreter as it exits."""
    schema = pa.schema(table.schema().to_arrow())  # The oldest pyarrow lacks the query's types.
    columns = ", ".join(f'"{name}"' for name in schema.names)
    query = QueryBuilder().register("t", table).execute(f"select {columns} from t order by id")
    return pa.table(query.read_all(), schema=schema).to_pylist()


class Table:
    def __init__(self, folder, options=None):
        self.folder, self.options = str(folder), options
        self.log = DeltaLog(self.folder, options)
        self._numbers = itertools.count()

    def get(self, path):
        return Path(self.folder, path).read_bytes()

    def put(self, path, content):
        Path(self.folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(self.folder, path).write_bytes(content)

    def part(self, rows, folder="", values=()):
        """`rows` is a table, or the ids of one."""
        rows = rows if isinstance(rows, pa.Table) else pa.table([list(rows)], IDS)
        path, content = f"{folder}part-{next(self._numbers)}.parquet", io.BytesIO()
        pq.write_table(rows, content)
        self.put(path, content.getvalue())
        return File(path, len(content.getvalue()), len(rows), values)

    def commit(self, added=(), removed=(), schema=IDS, partition_by=(), replaces_all=False):
        """Makes the next generation."""
        before = self.log.read()
        version, generation = (before.version, before.generation) if before else (None, 0)
        layout = Layout(schema, list(partition_by), replaces_all)
        return self.log.commit(layout, version, generation + 1, added, [f.path for f in removed])

    def check(self, layout, removed=()):
        before = self.log.read()
        assert self.log.check(layout, before and before.version, 0, [], [f.path for f in removed])

    def open(self):
        return DeltaTable(self.folder, storage_options=self.options)

    def rows(self):
        return query_rows(self.open())

    def ids(self):
        return [row["id"] for row in self.rows()]

    def actions(self, version, kind):
        lines = self.get(f"_delta_log/{version:020}.json").splitlines()
        return [action[kind] for action in map(json.loads, lines) if kind in action]

    def commit_as_another(self, *actions):
        name = f"_delta_log/{self.open().version() + 1:020}.json"
        self.put(name, "\n".join(map(json.dumps, actions)).encode())

    def delete_by_vector(self):
        """Deletes rows 3, 4, 7, 11, 18 and 29 of the first file, as the protocol's example does."""
        vector = struct.pack("<IQI", 1681511377, 1, 0)
        vector += struct.pack("<IIHHI6H", 12346, 1, 0, 5, 16, 3, 4, 7, 11, 18, 29)
        name = uuid.UUID(int=0)
        self.put(
            f"deletion_vector_{name}.bin",
            struct.pack(">BI", 1, len(vector)) + vector + struct.pack(">I", zlib.crc32(vector)),
        )
        place = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1}
        place |= {"sizeInBytes": len(vector), "cardinality": 6}
        file = self.actions(0, "add")[0]
        self.commit_as_another(
            protocol_with(["deletionVectors"], ["deletionVectors"]),
            {"remove": {"path": file["path"], "dataChange": True}},
            {"add": file | {"deletionVector": place}},
        )


def protocol_with(writer_features, reader_features=()):
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": writer_features}
    if reader_features:
        protocol |= {"minReaderVersion": 3, "readerFeatures": reader_features}
    return {"protocol": protocol}
