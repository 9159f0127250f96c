"""What a step knows of the run, and how it writes its findings down."""

import contextlib
import json
import shutil
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.gpu.sizes import MODELS, REAL, REHEARSAL, Sizes

BUNDLE = Path(__file__).resolve().parents[2]
MOST_MESSAGE_CHARACTERS = 2000


class Skipped(Exception):
    """The machine lacks what the step is about, which is no fault of stoker's."""


@dataclass(frozen=True)
class Context:
    scratch: Path  # Shared by all the steps.
    rehearsal: bool
    deadline: float  # The step's, on the monotonic clock.
    findings: Path
    models: Sequence[str] = MODELS  # Those that the run is limited to.

    @property
    def sizes(self) -> Sizes:
        return REHEARSAL if self.rehearsal else REAL

    @property
    def framework_device(self) -> str:
        """PyTorch and its like cannot use the simulated GPU."""
        return "cpu" if self.rehearsal else "cuda:0"

    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def record(self, kind: str, name: str, value: Any) -> None:
        with self.findings.open("a") as file:
            file.write(json.dumps([kind, name, value]) + "\n")

    def fail(self, name: str, message: str) -> None:
        self.record("failure", name, message[-MOST_MESSAGE_CHARACTERS:])

    @contextlib.contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """An error in the block fails the step, which goes on after the block."""
        try:
            yield
        except Skipped as reason:
            self.record("skipped", str(reason), None)
        except (Exception, SystemExit) as error:  # bench.harness.accuracy raises the latter.
            traceback.print_exc()
            self.fail(name, f"{type(error).__name__}: {error}")

    def discard(self, folder: Path) -> None:
        """Removes the folder, whose bytes still count as written."""
        self.record("discarded_bytes", "", bytes_in(folder))
        shutil.rmtree(folder)


def bytes_in(folder: Path) -> int:
    """A file with several names counts once."""
    files = (path.stat() for path in folder.rglob("*") if path.is_file())
    return sum({file.st_ino: file.st_size for file in files}.values())
