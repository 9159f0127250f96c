"""Writes the Delta tables that the package deltalake can read but not make."""

import base64
import itertools
import json
import struct
import uuid
import zlib
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder

TABLE_ID = str(uuid.UUID(int=7))
BASE85_TO_Z85 = bytes.maketrans(b"!#$%&()*+-;<=>?@^_`{|}~", b".-:+=^!/*?&<>()[]{}@%$#")


def z85(data):
    digits = base64.b85encode(data, pad=True).translate(BASE85_TO_Z85)
    return digits.swapcase().decode()


def roaring(rows, runs=False):
    """The portable 64-bit form. With `runs`, every other container is a list of runs."""
    headers, bodies, flags = [], [], 0
    for key, group in itertools.groupby(sorted(rows), lambda row: row >> 16):
        values = [row & 0xFFFF for row in group]
        headers.append(struct.pack("<HH", key, len(values) - 1))
        if runs and len(bodies) % 2 == 0:
            flags |= 1 << len(bodies)
            pairs = itertools.groupby(enumerate(values), lambda pair: pair[1] - pair[0])
            spans = [[value for _, value in span] for _, span in pairs]
            numbers = [len(spans), *(n for span in spans for n in (span[0], len(span) - 1))]
            bodies.append(struct.pack(f"<{len(numbers)}H", *numbers))
        elif len(values) <= 4096:
            bodies.append(struct.pack(f"<{len(values)}H", *values))
        else:
            bodies.append(sum(1 << value for value in values).to_bytes(8192, "little"))
    count = len(bodies)
    head = struct.pack("<II", 12346, count)
    if runs:
        head = struct.pack("<HH", 12347, count - 1) + flags.to_bytes((count + 7) // 8, "little")
    head += b"".join(headers)
    if not runs or count >= 4:
        offsets = itertools.accumulate(map(len, bodies[:-1]), initial=len(head) + 4 * count)
        head += struct.pack(f"<{count}I", *offsets)
    return struct.pack("<IQI", 1681511377, 1, 0) + head + b"".join(bodies)


def field(name, kind, number=None, physical=None):
    mapping = {"id": number, "physicalName": physical or f"col-{number}"} if number else {}
    metadata = {f"delta.columnMapping.{key}": value for key, value in mapping.items()}
    return {"name": name, "type": kind, "nullable": True, "metadata": metadata}


def struct_of(*fields):
    return {"type": "struct", "fields": fields}


def array_of(kind):
    return {"type": "array", "elementType": kind, "containsNull": True}


def map_of(key, value):
    return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}


def hide_deletion_vectors(monkeypatch):
    """Makes deltalake list files as it did before 1.7."""
    list_files = DeltaTable.get_add_actions

    def without_vectors(self, flatten):
        files = pa.table(list_files(self, flatten))
        return files.select([name for name in files.column_names if name != "deletion_vector"])

    monkeypatch.setattr(DeltaTable, "get_add_actions", without_vectors)


class WrittenTable:
    """Each method but `scan` makes a commit."""

    def __init__(self, folder, fields, features, mode="none", partition_by=()):
        self.folder = folder
        self.adds = {}
        self.versions = itertools.count()
        (folder / "_delta_log").mkdir(parents=True)
        protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
        protocol |= {"readerFeatures": features, "writerFeatures": features}
        metadata = {
            "id": TABLE_ID,
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps(struct_of(*fields)),
            "partitionColumns": partition_by,
            "configuration": {"delta.columnMapping.mode": mode},
        }
        self.commit({"protocol": protocol}, {"metaData": metadata})

    def commit(self, *actions):
        name = f"{next(self.versions):020}.json"
        (self.folder / "_delta_log" / name).write_text("\n".join(map(json.dumps, actions)))

    def add(self, name, rows=None, partition=None, **options):
        """Without `rows`, the file is there already."""
        path = self.folder / name
        if rows is not None:
            pq.write_table(rows, path, **options)
        self.adds[name] = {
            "path": quote(name),
            "partitionValues": partition or {},
            "size": path.stat().st_size,
            "modificationTime": len(self.adds),
            "dataChange": True,
            "stats": json.dumps({"numRecords": pq.read_metadata(path).num_rows}),
        }
        self.commit({"add": self.adds[name]})

    def delete(self, name, rows, storage="u", prefix="", runs=False, **changes):
        """Replaces the file's vector. Those of one storage and prefix share a file."""
        bitmap = roaring(rows, runs)
        vector = {"storageType": storage, "sizeInBytes": len(bitmap), "cardinality": len(rows)}
        if storage == "i":
            vector["pathOrInlineDv"] = z85(bitmap)
        else:
            number = uuid.UUID("d2c639aa-8816-431a-aaf6-d3fe2512ff61")
            path = self.folder / prefix / f"deletion_vector_{number}.bin"
            text = prefix + z85(number.bytes)
            if storage == "p":
                path = self.folder.parent / "other place.bin"
                text = path.as_uri()
            path.parent.mkdir(exist_ok=True)
            before = path.read_bytes() if path.exists() else b"\x01"
            size, checksum = (struct.pack(">I", n) for n in (len(bitmap), zlib.crc32(bitmap)))
            path.write_bytes(before + size + bitmap + checksum)
            vector |= {"pathOrInlineDv": text, "offset": len(before)}
        old = self.adds[name]
        self.adds[name] = old | {"deletionVector": vector | changes}
        self.commit({"remove": old}, {"add": self.adds[name]})

    def scan(self):
        """`id` and `text` as deltalake reads them. The oldest pyarrow lacks its string type."""
        query = QueryBuilder().register("t", DeltaTable(self.folder))
        rows = query.execute("select id, text from t order by id").read_all()
        pairs = zip(rows["id"].to_pylist(), rows["text"].to_pylist(), strict=True)
        return [{"id": number, "text": text} for number, text in pairs]
