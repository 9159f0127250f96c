"""What a call tells the user: a progress bar, messages and statistics."""

import json
import os
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from stoker import _native
from stoker.errors import printable

Stats = dict[str, Any]
"""What the command line writes for --stats."""

OnStats = Callable[[Stats], object]

_SECONDS_BEFORE_BAR = 0.5
_NOTEBOOK_COLUMNS = 100


def warn(message: str) -> None:
    import logging

    lines = "\n".join(map(printable, message.split("\n")))
    logging.getLogger("stoker").warning("%s", _native.with_keywords(lines))


def stats_dict(stats: _native.Stats) -> Stats:
    parsed: Stats = json.loads(stats.json())
    return parsed


def warn_of_failures(stats: _native.Stats) -> None:
    """Of rows that failed and of files that were passed over, whatever `quiet` says."""
    if lines := stats.warning_lines():
        warn("\n".join(lines))


class Printed(dict[str, Any]):
    """A command's JSON object, which prints as the command does."""

    def __init__(self, values: Mapping[str, Any], text: str) -> None:
        super().__init__(values)
        self._text = text

    def __repr__(self) -> str:
        return self._text


class ProgressBar:
    """The command line's bar, on sys.stderr, for a call that lasts, in a terminal or a notebook."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._due = time.monotonic() + _SECONDS_BEFORE_BAR
        self._shown = ""

    def show(self, read_stats: Callable[[], _native.Stats]) -> None:
        if self._quiet or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + 0.05
        if columns := _columns():
            # A line that reached the last column would wrap, and could not be redrawn.
            line = read_stats().progress_bar(columns)[: columns - 1]
            self._shown = line.ljust(len(self._shown))
            _write("\r" + self._shown)

    def clear(self) -> None:
        if self._shown:
            _write("\r" + " " * len(self._shown) + "\r")
            self._shown = ""


def _columns() -> int:
    """The width of what shows sys.stderr, or 0 if a line cannot be redrawn there."""
    if "ipykernel" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel"):
        return _NOTEBOOK_COLUMNS
    with suppress(AttributeError, OSError, ValueError):
        if os.environ.get("TERM") != "dumb":
            return os.get_terminal_size(sys.stderr.fileno()).columns or 80
    return 0


def _write(text: str) -> None:
    with suppress(OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()
