"""Commits files that are already in a Delta table's folder. delta_log.h has the contracts.

deltalake reads the log and writes its checkpoints. It commits too, on an object store, where only
it can create an object on condition that there is none. But it cannot remove chosen files while it
changes a schema, nor at all before 1.7, and on a file system it needs hard links and syncs
nothing. There the commit's few lines of JSON are written here.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import json
import os
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa

from stoker import _delta_layout as rules
from stoker._delta import _location, _reason
from stoker._delta_layout import Json, RefusalError
from stoker._native import version as stoker_version
from stoker._packages import require_version
from stoker.errors import Error, OutputError

if TYPE_CHECKING:
    from deltalake import DeltaTable

_APP_ID = "stoker"
_CHECKPOINT_INTERVAL = 100  # deltalake's default.

# deltalake commits to no table that has one of these.
_LOCAL_FEATURES = {"allowColumnDefaults", "identityColumns", "typeWidening", "vacuumProtocolCheck"}


class File(NamedTuple):
    path: str
    size: int
    rows: int
    partition_values: Sequence[str | None] = ()


class Snapshot(NamedTuple):
    version: int
    generation: int
    files: list[File]


class Layout(NamedTuple):
    schema: pa.Schema
    partition_by: list[str]
    replaces_all: bool = False


@dataclass
class _Change:
    """What a commit does besides adding files."""

    schema: Json
    partition_by: list[str]
    protocol: Json | None  # None if it stays.
    has_new_metadata: bool
    keeps_files: bool
    removes: list[Json]


class DeltaLog:
    def __init__(self, folder: str, storage_options: dict[str, str] | None = None) -> None:
        try:
            import deltalake
        except ImportError as error:
            raise OutputError(
                f"to write the Delta table {folder}, install the package deltalake"
            ) from error
        self._folder = folder
        self._options = storage_options or None
        self._is_local = not re.match(r"\w+://", folder)
        oldest = "1.5.1" if self._is_local else "1.7"
        require_version(deltalake, oldest, f"writing the Delta table {folder}", OutputError)

    def read(self) -> Snapshot | None:
        with self._naming_the_table("read the log of"):
            table = self._open()
            if table is None:
                return None
            actions = pa.table(table.get_add_actions(flatten=False))
            deleted = _deleted_rows(table, actions)
            columns = (actions[name].to_pylist() for name in ("size_bytes", "num_records"))
            files = [
                File(path, size, -1 if rows is None else rows - deleted.get(path, 0))
                for path, size, rows in zip(_paths(actions), *columns, strict=True)
            ]
            return Snapshot(table.version(), table.transaction_version(_APP_ID) or 0, sorted(files))

    def commit(
        self,
        layout: Layout,
        read_version: int | None,
        generation: int,
        added: Sequence[File],
        removed: Sequence[str] = (),
        removes_copies: bool = False,
        *,
        only_checks: bool = False,
    ) -> bool:
        with self._naming_the_table("write"):
            table = self._open()
            if (table and table.version()) != read_version:
                return False
            change = self._plan(table, layout, added, removed)
            if table and removes_copies:
                rules.refuse_edits(table.history())
            if only_checks:
                return True
            adds = [_add_action(file, layout.partition_by) for file in added]
            if self._is_local:
                return self._commit_to_files(table, change, adds, generation)
            return self._commit_to_store(table, change, adds, generation)

    check = functools.partialmethod(commit, only_checks=True)

    @contextlib.contextmanager
    def _naming_the_table(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise OutputError(str(error)) from None
        except Exception as error:
            raise OutputError(
                f"cannot {verb} the Delta table {self._folder}: {_reason(error)}"
            ) from None

    def _open(self) -> DeltaTable | None:
        from deltalake.exceptions import DeltaError

        # Opening lists the log more than once, and fails if the first commit arrives in between.
        with contextlib.suppress(DeltaError):
            return self._open_once()
        return self._open_once()

    def _open_once(self) -> DeltaTable | None:
        from deltalake import DeltaTable
        from deltalake.exceptions import TableNotFoundError

        try:
            return DeltaTable(_location(self._folder), storage_options=self._options)
        except TableNotFoundError:
            if self._is_local and any(Path(self._folder, "_delta_log").glob("[0-9]*")):
                raise
            return None

    def _plan(
        self, table: DeltaTable | None, layout: Layout, added: Sequence[File], gone: Sequence[str]
    ) -> _Change:
        """Raises RefusalError."""
        schema = rules.delta_type(pa.field("", pa.struct(layout.schema)))
        if table is None:
            schema = rules.merged_schema({"fields": []}, schema, True)
            return _Change(
                schema, layout.partition_by, rules.protocol_for(schema, None), True, False, []
            )

        protocol, metadata = _protocol(table), table.metadata()
        features = rules.writer_features(protocol)
        old_schema = json.loads(table.schema().to_json())
        for duty in rules.duties(protocol, metadata.configuration, old_schema):
            raise RefusalError(f"it has {duty}, which stoker cannot uphold; write a new table")

        actions = pa.table(table.get_add_actions(flatten=False))
        places = {path: place for place, path in enumerate(_paths(actions))}
        removed = set(places if layout.replaces_all else gone)
        if unknown := removed - places.keys():
            raise RefusalError(f"it has no file {min(unknown)} to remove")
        if again := places.keys() & {file.path for file in added}:
            raise RefusalError(f"it already has the file {min(again)}")
        if removed and metadata.configuration.get("delta.appendOnly", "").lower() == "true":
            raise RefusalError("it has the property delta.appendOnly, and rows would be removed")
        removes = _remove_actions(table, actions, sorted(places[path] for path in removed))

        keeps_files = len(removed) < len(places)
        repartitions = layout.partition_by != metadata.partition_columns
        if repartitions and not (layout.replaces_all and self._is_local):
            advice = "--overwrite changes that" if self._is_local else "write a new table"
            raise RefusalError(
                f"it is partitioned by {', '.join(metadata.partition_columns) or 'nothing'}, "
                f"unlike --partition-by; {advice}"
            )
        schema = rules.merged_schema(old_schema, schema, layout.replaces_all)
        is_new = repartitions or schema != old_schema
        if keeps_files:
            is_new = rules.grows(old_schema, schema)
        elif not layout.replaces_all:
            rules.grows(rules.columns_of_others(old_schema), schema)
        if not self._is_local:
            _refuse_on_a_store(features, removes, keeps_files)
        needed = rules.protocol_for(schema, protocol)
        upgrade = None if needed == protocol else needed
        return _Change(schema, layout.partition_by, upgrade, is_new, keeps_files, removes)

    def _commit_to_files(
        self, table: DeltaTable | None, change: _Change, adds: list[Json], generation: int
    ) -> bool:
        now = _now()
        mode = "Overwrite" if change.removes else "Append"
        info = {"timestamp": now, "operation": "WRITE", "operationParameters": {"mode": mode}}
        info |= {"engineInfo": f"stoker/{stoker_version}"}
        info |= rules.commit_marks(change.keeps_files)
        actions: list[Json] = [{"commitInfo": info}]
        if change.protocol:
            actions.append({"protocol": change.protocol})
        if change.has_new_metadata:
            actions.append({"metaData": _metadata_action(table, change)})
        actions.append({"txn": {"appId": _APP_ID, "version": generation, "lastUpdated": now}})
        actions += [{"remove": action} for action in change.removes]
        actions += [{"add": action} for action in adds]

        version = table.version() + 1 if table else 0
        lines = "".join(json.dumps(action, separators=(",", ":")) + "\n" for action in actions)
        if not _create_if_absent(
            Path(self._folder, f"_delta_log/{version:020}.json"), lines.encode()
        ):
            return False
        if table:
            with contextlib.suppress(Exception):  # The commit stands without its checkpoint.
                properties = table.metadata().configuration
                interval = int(properties.get("delta.checkpointInterval", _CHECKPOINT_INTERVAL))
                if (version + 1) % interval == 0:
                    table.update_incremental()
                    table.create_checkpoint()
        return True

    def _commit_to_store(
        self, table: DeltaTable | None, change: _Change, adds: list[Json], generation: int
    ) -> bool:
        from deltalake import Schema, TableFeatures
        from deltalake import transaction as api

        schema = Schema.from_json(json.dumps(change.schema))
        actions: list[Any] = [
            api.AddAction(
                unquote(add["path"]),
                add["size"],
                add["partitionValues"],
                _now(),
                True,
                add["stats"],
            )
            for add in adds
        ]
        marks = rules.commit_marks(change.keeps_files)
        hooks = api.PostCommitHookProperties(cleanup_expired_logs=False)
        first: dict[str, Any] = {"post_commithook_properties": hooks}
        first["commit_properties"] = api.CommitProperties(max_commit_retries=0)
        last = first | {
            "commit_properties": api.CommitProperties(
                marks, 0, [api.Transaction(_APP_ID, generation, _now())]
            )
        }
        try:
            if table is None:
                version = 0
                api.create_table_with_add_actions(
                    _location(self._folder),
                    schema,
                    actions,
                    partition_by=change.partition_by,
                    storage_options=self._options,
                    **last,
                )
                return True

            # Added columns and features can only have a version of their own, which keeps the rows.
            version = table.version() + 1
            if change.keeps_files and change.has_new_metadata:
                table.alter.add_columns(schema.fields, **first)
            elif change.protocol:
                known = {
                    "timestampNtz": TableFeatures.TimestampWithoutTimezone,
                    "variantType": TableFeatures.VariantType,
                }
                features = [
                    known[name] for name in known.keys() & change.protocol["readerFeatures"]
                ]
                table.alter.add_feature(features, allow_protocol_versions_increase=True, **first)
            version = table.version() + 1

            if change.keeps_files:
                actions += [
                    api.RemoveAction(
                        unquote(gone["path"]), True, _now(), gone["size"], gone["partitionValues"]
                    )
                    for gone in change.removes
                ]
            overwrites = not change.keeps_files and (change.removes or change.has_new_metadata)
            mode = "overwrite" if overwrites else "append"
            table.create_write_transaction(actions, mode, schema, change.partition_by, **last)
        except Exception:
            # The commit may stand though its answer was lost, or its checkpoint failed.
            latest = self._open()
            if latest is None or latest.version() < version:
                raise
            commits = latest.history(latest.version() - version + 10)  # More may be arriving.
            return any(commit.get("txnId") == marks["txnId"] for commit in commits)
        return True


def _now() -> int:
    return time.time_ns() // 1_000_000


def _escape(path: str) -> str:
    """Just as deltalake does: readers match a `remove` to its `add` by the text of the path."""
    return quote(path, safe="/=!$&'()+,:;@")


def _paths(actions: pa.Table) -> list[str]:
    return [unquote(path) for path in actions["path"].to_pylist()]


def _protocol(table: DeltaTable) -> Json:
    protocol = table.protocol()
    return {
        "minReaderVersion": protocol.min_reader_version,
        "minWriterVersion": protocol.min_writer_version,
        "readerFeatures": protocol.reader_features or [],
        "writerFeatures": protocol.writer_features or [],
    }


def _deleted_rows(table: DeltaTable, actions: pa.Table) -> dict[str, int]:
    """For each file that has a deletion vector."""
    if "deletion_vector" in actions.column_names:
        marked = actions.filter(actions["deletion_vector"].is_valid())
        vectors = marked["deletion_vector"].to_pylist()
        return {path: v["cardinality"] for path, v in zip(_paths(marked), vectors, strict=True)}
    if "deletionVectors" not in (table.protocol().reader_features or []):
        return {}
    root = unquote(table.table_uri).rstrip("/") + "/"
    return {
        unquote(url.as_py()).removeprefix(root): kept.values.false_count
        for batch in map(pa.record_batch, table.deletion_vectors())
        for url, kept in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _add_action(file: File, partition_by: list[str]) -> Json:
    return {
        "path": _escape(file.path),
        "partitionValues": dict(zip(partition_by, file.partition_values, strict=True)),
        "size": file.size,
        "modificationTime": _now(),
        "dataChange": True,
        "stats": json.dumps({"numRecords": file.rows}),
    }


def _remove_actions(table: DeltaTable, actions: pa.Table, places: list[int]) -> list[Json]:
    if not places:
        return []
    names = {"path", "size_bytes", "partition", "deletion_vector"} & set(actions.column_names)
    actions = actions.select(sorted(names)).take(places)
    if "deletion_vector" not in names and _deleted_rows(table, actions).keys() & _paths(actions):
        raise RefusalError(
            "removing a file that has a deletion vector needs deltalake 1.7 or later"
        )
    removes = []
    for file in actions.to_pylist():
        values = file.get("partition") or {}
        remove = {"path": file["path"], "deletionTimestamp": _now(), "dataChange": True}
        remove |= {"extendedFileMetadata": True, "size": file["size_bytes"]}
        remove["partitionValues"] = {key: _partition_text(value) for key, value in values.items()}
        if vector := file.get("deletion_vector"):
            remove["deletionVector"] = {k: v for k, v in vector.items() if v is not None}
        removes.append(remove)
    return removes


def _partition_text(value: Any) -> str | None:
    """The log's form of a value that deltalake has parsed."""
    if isinstance(value, bool | float):
        return json.dumps(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, datetime) and value.tzinfo:
        return value.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return None if value is None else str(value)


def _metadata_action(table: DeltaTable | None, change: _Change) -> Json:
    action: Json = {"id": str(uuid.uuid4()), "configuration": {}, "createdTime": _now()}
    if table:
        old = table.metadata()
        action = {"id": old.id, "name": old.name, "description": old.description}
        action |= {"configuration": old.configuration, "createdTime": old.created_time}
    return action | {
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(change.schema),
        "partitionColumns": change.partition_by,
    }


def _refuse_on_a_store(features: set[str], removes: list[Json], keeps_files: bool) -> None:
    for feature in sorted(features & _LOCAL_FEATURES):
        raise RefusalError(f"it has the feature {feature}, which deltalake cannot write")
    for remove in removes:
        path = unquote(remove["path"])
        if keeps_files and "deletionVector" in remove:
            raise RefusalError(
                f"deltalake cannot remove {path}, which has a deletion vector; "
                "run REORG TABLE ... APPLY (PURGE) first"
            )
        if _escape(path) != remove["path"]:
            raise RefusalError(
                f"deltalake cannot remove {path}, whose path another program has escaped in its "
                "own way; write a new table"
            )


def _create_if_absent(path: Path, content: bytes) -> bool:
    """Makes the file durable and then visible, in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hidden = path.with_name(f".{path.name}.{uuid.uuid4()}.tmp")
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        with hidden.open("xb") as file:
            file.write(content)
            file.flush()
            _sync(file.fileno())
        try:
            os.link(hidden, path)
        except FileExistsError:
            return path.read_bytes() == content  # NFS may repeat a request that has succeeded.
        except OSError:  # A mount with no hard links, where only a lock keeps other jobs out.
            with contextlib.suppress(OSError):
                fcntl.flock(folder, fcntl.LOCK_EX)
            if path.exists():
                return False
            hidden.rename(path)
        _sync(folder)
        return True
    finally:
        os.close(folder)
        with contextlib.suppress(OSError):
            hidden.unlink()


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise
