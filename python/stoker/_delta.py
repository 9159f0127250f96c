"""Reads a Delta table's log. The engine then reads the Parquet files that the log names."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import pyarrow as pa

from stoker._packages import require_version
from stoker.errors import InputError

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Reader features that leave the table's rows equal to the rows of its files. The first two do only
# while they are switched on but not in use, which is checked.
_SUPPORTED_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
}


def list_table(
    folder: str, storage_options: dict[str, str] | None = None
) -> tuple[pa.Schema, pa.RecordBatch]:
    """The table's schema, and its current files as `TableListing` in table_listing.h has them."""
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
        return pa.schema(table.schema().to_arrow()), _files(table, folder)
    except InputError:
        raise
    except Exception as error:
        # The query of a URL can be a token, so the original error is not chained either.
        reason = re.sub(r"(://[^ ?]*)\?[^ )'\"]*", r"\1", " ".join(str(error).split()))
        raise InputError(f"cannot read the log of the Delta table {folder}: {reason}") from None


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
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        raise InputError(
            f"the Delta table {folder} uses column mapping, which stoker cannot read; "
            "copy it to Parquet or to a table without delta.columnMapping.mode"
        )


def _count_deletion_vectors(table: DeltaTable, actions: pa.Table, folder: str) -> int:
    """Before 1.7, deltalake lists a file that has one just as it lists any other."""
    if "deletion_vector" in actions.column_names:
        return len(actions) - int(actions["deletion_vector"].null_count)
    try:
        return sum(batch.num_rows for batch in table.deletion_vectors())
    except Exception as error:  # Still older versions lack the method.
        protocol = table.protocol()
        if hasattr(table, "deletion_vectors") or "deletionVectors" in (
            protocol.reader_features or []
        ):
            raise InputError(
                f"the Delta table {folder} may have deletion vectors, which this version of "
                "deltalake cannot show; upgrade that package to 1.7 or later"
            ) from error
    return 0


def _files(table: DeltaTable, folder: str) -> pa.RecordBatch:
    # The log's order changes with each checkpoint. These two never do, and keep appends in order.
    order = [("modification_time", "ascending"), ("path", "ascending")]
    actions = pa.table(table.get_add_actions(flatten=False)).sort_by(order)

    if affected := _count_deletion_vectors(table, actions, folder):
        raise InputError(
            f"the Delta table {folder} has deletion vectors on {affected} of its files, which "
            "stoker cannot read; run REORG TABLE ... APPLY (PURGE) on it first"
        )

    partitions = table.metadata().partition_columns if len(actions) else []
    columns = [
        pa.array([unquote(path) for path in actions["path"].to_pylist()], pa.string()),
        pa.array(actions["size_bytes"].to_pylist(), pa.int64()),
        *(actions["partition"].combine_chunks().field(name) for name in partitions),
    ]
    return pa.RecordBatch.from_arrays(columns, names=["path", "size", *partitions])
