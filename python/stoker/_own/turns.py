"""Keeps calls apart that would overwrite each other's results."""

import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


class Turns:
    """Calls overlap, except after one that has used memory which outlives it."""

    def __init__(self, on_first_wait: Callable[[], None] | None = None) -> None:
        self._on_first_wait = on_first_wait
        self._changed = threading.Condition()
        self._is_serial = False
        self._running = 0
        self._begun = 0

    def run(self, call: Callable[[], tuple[T, bool]]) -> T:
        """`call` also tells whether it used such memory. If others ran meanwhile, it runs again."""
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
                result, shares_memory = call()
                with self._changed:
                    was_alone = began_alone and self._begun == number
                    self._is_serial = shares_memory or (self._is_serial and not was_alone)
                    if was_alone or not self._is_serial:
                        return result
            finally:
                with self._changed:
                    self._running -= 1
                    self._changed.notify_all()


def owners_of(output: Any) -> list["weakref.ref[Any]"]:
    """What holds the memory of a function's results. They die with those, unless it is reused."""
    torch = sys.modules.get("torch")
    if isinstance(output, Mapping | tuple):
        parts = output.values() if isinstance(output, Mapping) else output
        return [owner for part in parts for owner in owners_of(part)]
    if torch and isinstance(output, torch.Tensor) and output.layout == torch.strided:
        return [weakref.ref(output.untyped_storage())]
    if isinstance(output, np.ndarray) and output.flags.writeable:
        return owners_of(output.base) or [weakref.ref(output)]
    return []
