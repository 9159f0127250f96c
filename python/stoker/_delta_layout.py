"""What Delta's protocol asks of a writer that only adds and removes whole files.

Types and actions are in the JSON form that the log has.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

Json = Any

_PRIMITIVES = {
    pa.bool_(): "boolean",
    pa.int8(): "byte",
    pa.int16(): "short",
    pa.int32(): "integer",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "binary",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "timestamp_ntz",
}
_FEATURE_OF_TYPE = {"timestamp_ntz": "timestampNtz", "variant": "variantType"}

# Before version 7, each writer version implies these features and those of earlier versions.
_IMPLIED_FEATURES = {
    "appendOnly": 2,
    "invariants": 2,
    "checkConstraints": 3,
    "changeDataFeed": 4,
    "generatedColumns": 4,
    "columnMapping": 5,
    "identityColumns": 6,
}

# These ask nothing of such a writer, or nothing until a property or a column uses them. Readers
# derive the change data feed from the files of a commit that has none of its own.
_HARMLESS_FEATURES = {
    *_IMPLIED_FEATURES,
    *_FEATURE_OF_TYPE.values(),
    *("allowColumnDefaults", "deletionVectors", "domainMetadata", "inCommitTimestamp"),
    *("typeWidening", "v2Checkpoint", "vacuumProtocolCheck", "variantType-preview"),
}
_COLUMN_RULES = {
    "delta.invariants": "an invariant",
    "delta.generationExpression": "generated values",
    "delta.identity.start": "identity values",
    "__CHAR_VARCHAR_TYPE_STRING": "a limit on its length",
}

# The key that marks stoker's commits, and the columns that it has added.
_MARK = "stoker"

# As deltalake and Spark name these metrics of a commit, less case and underscores.
_COUNTS_OF_EDITS = {
    "numdeletedrows",
    "numtargetrowsdeleted",
    "numtargetrowsinserted",
    "numtargetrowsupdated",
    "numupdatedrows",
}


class RefusalError(Exception):
    """Why a table cannot be written, as what follows its name and a colon."""


def delta_type(field: pa.Field) -> Json:
    """For a field from `delta_schema` in delta_schema.h. Anything in it may be null."""
    kind = field.type
    if (field.metadata or {}).get(b"stoker:parquet_type") == b"VARIANT":
        return "variant"
    if pa.types.is_struct(kind):
        fields = [
            {"name": child.name, "type": delta_type(child), "nullable": True, "metadata": {}}
            for child in kind
        ]
        return {"type": "struct", "fields": fields}
    if pa.types.is_map(kind):
        types = {"keyType": delta_type(kind.key_field), "valueType": delta_type(kind.item_field)}
        return {"type": "map", **types, "valueContainsNull": True}
    if pa.types.is_list(kind):
        return {"type": "array", "elementType": delta_type(kind.value_field), "containsNull": True}
    if pa.types.is_decimal128(kind):
        return f"decimal({kind.precision},{kind.scale})"
    if kind not in _PRIMITIVES:
        raise RefusalError(f"Delta has no type for '{field.name}', which is {kind}")
    return _PRIMITIVES[kind]


def _members(kind: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Each field at any depth with its path; elements, keys and values are given as fields too."""
    if isinstance(kind, str):
        return
    nullable = kind.get("containsNull", kind.get("valueContainsNull"))
    for field in kind.get("fields") or [
        {"name": name, "type": kind[f"{name}Type"], "nullable": nullable or name == "key"}
        for name in ("element", "key", "value")
        if f"{name}Type" in kind
    ]:
        yield (*path, field["name"]), field
        yield from _members(field["type"], (*path, field["name"]))


def _type_names(schema: Json) -> dict[tuple[str, ...], str]:
    return {
        path: field["type"] if isinstance(field["type"], str) else field["type"]["type"]
        for path, field in _members(schema)
    }


def merged_schema(old: Json, new: Json, replaces_all: bool) -> Json:
    """`new` with the comments of `old`.

    Unless it replaces all, the columns keep their order, and those that others have added stay.
    """
    before = dict(_members(old))
    for path, field in _members(new):
        added = {_MARK: "added"} if len(path) == 1 else {}
        field["metadata"] = before.get(path, {}).get("metadata", added)
    if replaces_all:
        return new
    ours = {field["name"].lower(): field for field in new["fields"]}
    fields = [
        ours.pop(field["name"].lower(), field)
        for field in old["fields"]
        if field["name"].lower() in ours or _MARK not in field["metadata"]
    ]
    return new | {"fields": [*fields, *ours.values()]}


def commit_marks(keeps_files: bool) -> dict[str, str]:
    return {"txnId": str(uuid.uuid4()), _MARK: "update" if keeps_files else "replace"}


def refuse_edits(history: Iterable[Json]) -> None:
    """Refuses a table in which another program has changed rows. The last commit comes first."""
    in_force = None
    for commit in history:
        if in_force is not None and commit["version"] > in_force:
            continue
        operation, parameters = commit.get("operation", ""), commit.get("operationParameters") or {}
        if operation == "RESTORE" and parameters.get("version") is not None:
            in_force = int(parameters["version"])
        elif operation == "RESTORE" or commit.get(_MARK) == "replace":
            return
        updates = any(
            name.replace("_", "").lower() in _COUNTS_OF_EDITS and int(count) > 0
            for name, count in (commit.get("operationMetrics") or {}).items()
        )
        writes = (
            operation in ("WRITE", "STREAMING UPDATE", "COPY INTO") or "REPLACE TABLE" in operation
        )
        if _MARK not in commit and (updates or writes):
            raise RefusalError(
                f"replacing rows would undo another program's {operation} of version "
                f"{commit['version']}; restore the version before it, or start again with "
                "--overwrite"
            )


def columns_of_others(schema: Json) -> Json:
    return schema | {"fields": [each for each in schema["fields"] if _MARK not in each["metadata"]]}


def grows(old: Json, new: Json) -> bool:
    """Whether the schema `new` adds a field. Refuses one that drops or retypes a field of `old`."""
    before, after = _type_names(old), _type_names(new)
    for path, kind in before.items():
        if path not in after:
            change = "is not among the new columns"
        elif kind != after[path]:
            change = f"would change from {kind} to {after[path]}"
        else:
            continue
        raise RefusalError(
            f"its column '{'.'.join(path)}' {change}; --overwrite replaces the table's rows"
        )
    return before != after


def writer_features(protocol: Json) -> set[str]:
    version = protocol["minWriterVersion"]
    if version >= 7:
        return set(protocol["writerFeatures"])
    return {name for name, since in _IMPLIED_FEATURES.items() if since <= version}


def protocol_for(schema: Json, old: Json | None) -> Json:
    """`old`, with the features that the schema needs."""
    needed = {_FEATURE_OF_TYPE.get(name, "") for name in _type_names(schema).values()} - {""}
    writer = writer_features(old) if old else set()
    if needed <= writer:
        return old or {"minReaderVersion": 1, "minWriterVersion": 2}
    reader = {*(old or {}).get("readerFeatures", []), *(writer & {"columnMapping"})}
    return {
        "minReaderVersion": 3,
        "minWriterVersion": 7,
        "readerFeatures": sorted(reader | needed),
        "writerFeatures": sorted(writer | needed),
    }


def duties(protocol: Json, properties: dict[str, str], schema: Json) -> Iterator[str]:
    """What the table asks of its writers that plain files cannot give."""
    for feature in sorted(writer_features(protocol) - _HARMLESS_FEATURES):
        yield f"the feature {feature}"
    for key, value in sorted(properties.items()):
        if (
            key.startswith("delta.constraints.")
            or key == "delta.setTransactionRetentionDuration"  # It would forget the generation.
            or (key == "delta.columnMapping.mode" and value.lower() != "none")
            or (key == "delta.enableInCommitTimestamps" and value.lower() == "true")
        ):
            yield f"the property {key}"
    for path, field in _members(schema):
        rules = [rule for key, rule in _COLUMN_RULES.items() if key in field.get("metadata", {})]
        for rule in rules if field["nullable"] else [*rules, "NOT NULL"]:
            yield f"a column '{'.'.join(path)}' with {rule}"
