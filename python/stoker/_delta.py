"""Reads a Delta table's log. The engine then reads the Parquet files that the log names."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import pyarrow as pa

from stoker._packages import require_version
from stoker.errors import InputError

if TYPE_CHECKING:
    from deltalake import DeltaTable

_SUPPORTED_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
}

_DELETION_VECTOR = pa.struct(
    {
        "storageType": pa.string(),
        "pathOrInlineDv": pa.string(),
        "offset": pa.int64(),
        "sizeInBytes": pa.int64(),
        "cardinality": pa.int64(),
    }
)


def list_table(
    folder: str, storage_options: dict[str, str] | None = None
) -> tuple[pa.Schema, pa.RecordBatch]:
    """The table's schema and its current files, as `TableListing` in table_listing.h has them."""
    try:
        import deltalake
    except ImportError as error:
        raise InputError(
            f"{folder} is a Delta table; to read it, install the package deltalake"
        ) from error
    require_version(deltalake, "1.0", f"the Delta table {folder}", InputError)

    try:
        table = deltalake.DeltaTable(_location(folder), storage_options=storage_options or None)
        _refuse_unsupported(table, folder)
        return _schema(table), _files(table, storage_options or None)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"cannot read the log of the Delta table {folder}: {_reason(error)}"
        ) from None


def _reason(error: Exception) -> str:
    """One line without the queries of URLs, which can be tokens. Never chain `error` itself."""
    without_colours = re.sub(r"\x1b\[\d*m", "", str(error))
    return re.sub(r"(://[^ ?]*)\?[^ )'\"]*", r"\1", " ".join(without_colours.split()))


def _location(folder: str) -> str:
    """The folder, escaped so that deltalake does not read another one's log."""
    store = re.match(r"\w+://[^/]*", folder)
    path = folder[store.end() :] if store else str(Path(folder).resolve())
    if escape := re.search("%[0-9A-Fa-f]{2}", path):  # It is decoded, however often it is escaped.
        raise InputError(
            f"deltalake cannot read the Delta table {folder}, whose path has {escape[0]} in it; "
            "move or copy the table"
        )
    return store[0] + quote(path, safe="/=") if store else path


def _refuse_unsupported(table: DeltaTable, folder: str) -> None:
    if unknown := sorted(set(table.protocol().reader_features or []) - _SUPPORTED_FEATURES):
        raise InputError(f"the Delta table {folder} needs {', '.join(unknown)}, which stoker lacks")


def _schema(table: DeltaTable) -> pa.Schema:
    metadata, schema = table.metadata(), table.schema()
    mode = "delta.columnMapping.mode"
    return pa.schema(schema.to_arrow()).with_metadata(
        {
            "id": metadata.id,
            "schemaString": schema.to_json(),
            mode: metadata.configuration.get(mode, "none").lower(),
        }
    )


def _files(table: DeltaTable, storage_options: dict[str, str] | None) -> pa.RecordBatch:
    # The log's order changes with each checkpoint. These two never do, and keep appends in order.
    order = [("modification_time", "ascending"), ("path", "ascending")]
    actions = pa.table(table.get_add_actions(flatten=False)).sort_by(order)
    paths = [unquote(path) for path in actions["path"].to_pylist()]

    vectors: list[dict[str, Any] | None] = [None] * len(paths)
    if "deletion_vector" in actions.column_names:
        vectors = actions["deletion_vector"].to_pylist()
    elif paths and "deletionVectors" in (table.protocol().reader_features or []):
        from deltalake.fs import DeltaStorageHandler
        from pyarrow.fs import PyFileSystem

        from stoker._delta_vectors import find_vectors

        handler = DeltaStorageHandler.from_table(table._table, storage_options)
        vectors = find_vectors(PyFileSystem(handler), table.version(), paths)

    partitions = table.metadata().partition_columns if paths else []
    columns = [
        pa.array(paths, pa.string()),
        pa.array(actions["size_bytes"].to_pylist(), pa.int64()),
        pa.array(vectors, _DELETION_VECTOR),
        *(actions["partition"].combine_chunks().field(name) for name in partitions),
    ]
    names = ["path", "size", "deletion_vector", *partitions]
    return pa.RecordBatch.from_arrays(columns, names=names)
