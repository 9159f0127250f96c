"""Finds deletion vectors in a Delta table's log, for a deltalake before 1.7, which hides them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow.fs
import pyarrow.parquet as pq

_LOG_FILE = re.compile(r"(\d{20})\.(json|checkpoint(\.[^/]+)?\.(parquet|json))")

Descriptor = dict[str, Any]


def find_vectors(
    table: pyarrow.fs.FileSystem, version: int, paths: list[str]
) -> list[Descriptor | None]:
    """The descriptor of each of `paths`, which are the table's files at `version`.

    It is in the latest action that adds the file, so the log is read backwards until each has one.
    """
    wanted = set(paths)
    found: dict[str, Descriptor | None] = {}
    for name in _newest_first(table, version):
        for add in _adds(table, f"_delta_log/{name}"):
            if (path := unquote(add["path"])) in wanted:
                found.setdefault(path, add.get("deletionVector"))
        if len(found) == len(wanted):
            return [found[path] for path in paths]
    raise ValueError(f"no action adds {min(wanted - set(found))}")


def _newest_first(table: pyarrow.fs.FileSystem, version: int) -> Iterator[str]:
    """A version's checkpoints, which may be incomplete, come before its commit."""
    names = defaultdict(list)
    for entry in table.get_file_info(pyarrow.fs.FileSelector("_delta_log")):
        if match := _LOG_FILE.fullmatch(entry.base_name):
            names[int(match[1])].append(entry.base_name)
    for number in range(version, -1, -1):
        yield from sorted(name for name in names[number] if ".checkpoint." in name)
        # Also if the listing lacks it: to pass over a commit could bring deleted rows back.
        yield f"{number:020}.json"


def _adds(table: pyarrow.fs.FileSystem, path: str) -> Iterator[dict[str, Any]]:
    """Those of a commit, or of a checkpoint and its sidecars."""
    with table.open_input_file(path) as file:
        if path.endswith(".json"):
            actions = [json.loads(line) for line in file.read().splitlines() if line.strip()]
        else:
            columns = ["add.path", "add.deletionVector", "sidecar.path"]
            actions = pq.ParquetFile(file).read(columns, use_threads=False).to_pylist()
    for action in actions:
        if add := action.get("add"):
            yield add
        elif sidecar := action.get("sidecar"):
            name = unquote(sidecar["path"].rpartition("/")[2])
            yield from _adds(table, f"_delta_log/_sidecars/{name}")
