"""Serializes the calls of a model that would overwrite each other's results."""

import itertools
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from stoker._external.columns import columns_of, imported, is_table

T = TypeVar("T")


class ResultMemory:
    """The memory that one call's results lie in."""

    def __init__(self) -> None:
        self.owners: list[weakref.ref[Any]] = []
        """They die with the results, unless the function reuses them."""

        self.buffers: dict[int, object] = {}
        """By address, those whose owner is hidden. While one is held, no new one lies there."""

    def add(self, output: Any) -> None:
        torch, pandas, polars = map(imported, ("torch", "pandas", "polars"))
        for part in _parts_of(output):
            self.add(part)
        if torch and isinstance(output, torch.Tensor) and output.layout == torch.strided:
            self.owners.append(weakref.ref(output.untyped_storage()))
        elif isinstance(output, np.ndarray):
            count = len(self.owners)
            self.add(output.base)
            if len(self.owners) == count and output.flags.writeable:
                self.owners.append(weakref.ref(output))
        elif isinstance(output, pa.Array):
            self.buffers |= {b.address: b for b in output.buffers() if b and b.is_mutable}
        elif pandas and isinstance(output, pandas.Series) and output.dtype.kind in "biuf":
            is_plain = not hasattr(output.array, "__arrow_array__")
            self.add(np.asarray(output) if is_plain else pa.array(output.array))
        elif polars and isinstance(output, polars.Series):
            holds_numbers = output.dtype.is_numeric() or output.dtype == polars.Array
            if holds_numbers and (values := output.to_numpy()).size:
                self.buffers[values.ctypes.data] = values


def _parts_of(output: Any) -> Iterable[Any]:
    if isinstance(output, list):  # One row stands for all.
        return itertools.islice((row for row in output if row is not None), 1)
    if isinstance(output, Mapping):
        return output.values()
    if isinstance(output, pa.ChunkedArray):
        return list(output.chunks)
    if is_table(output):
        return [values for _, values in columns_of(output)]
    return output if isinstance(output, tuple) else ()


class CallSerializer:
    """Calls overlap, except after one that has used memory which outlives it."""

    def __init__(self, on_first_wait: Callable[[], None] | None = None) -> None:
        self._on_first_wait = on_first_wait
        self._changed = threading.Condition()
        self._is_serial = False
        self._running = 0
        self._begun = 0
        self._last_buffers: dict[int, object] = {}

    def run(self, call: Callable[[ResultMemory], tuple[T, bool]]) -> T:
        """`call` adds its results to the memory, and tells whether it stored anything else.

        If it has used memory that outlives it while others ran, it runs again.
        """
        while True:
            with self._changed:
                while self._is_serial and self._running:
                    if on_first_wait := self._on_first_wait:
                        self._on_first_wait = None
                        on_first_wait()
                    self._changed.wait()
                began_alone = self._running == 0
                self._running += 1
                number = self._begun = self._begun + 1
            try:
                memory = ResultMemory()
                result, shares_memory = call(memory)
                shares_memory |= any(owner() is not None for owner in memory.owners)
                with self._changed:
                    shares_memory |= not memory.buffers.keys().isdisjoint(self._last_buffers)
                    # It takes a second call to show whether such buffers are reused.
                    is_unknown = bool(memory.buffers) and not self._last_buffers
                    self._last_buffers = memory.buffers or self._last_buffers
                    was_alone = began_alone and self._begun == number
                    self._is_serial = shares_memory or (self._is_serial and not was_alone)
                    if was_alone or not (self._is_serial or is_unknown):
                        return result
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()
