"""Files that a framework has mapped into memory, so that writing to them changes the model."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stoker.errors import ModelError

WEIGHT_SUFFIXES = {".safetensors", ".bin", ".pt", ".pth", ".gguf"}


def mapped_files() -> set[Path]:
    """Those of this process, but for its libraries and the files that it writes to itself."""
    data: set[bytes] = set()
    others: set[bytes] = set()
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        _, rights, *_, name = line.split(maxsplit=5)
        if name.startswith(b"/") and not name.startswith(b"/dev/nvidia"):
            (others if b"x" in rights or rights == b"rw-s" else data).add(name)
    return {Path(os.fsdecode(name)) for name in data - others}


class MappedFiles:
    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._states = {file: file.stat() for file in files if file.is_file()}

    def require_unchanged(self) -> None:
        """A file that is removed or replaced by another stays mapped as it was."""
        for file, was in self._states.items():
            with suppress(OSError):
                now = file.stat()
                is_written = (now.st_size, now.st_mtime_ns) != (was.st_size, was.st_mtime_ns)
                if is_written and os.path.samestat(now, was):
                    raise ModelError(
                        f"{file} was overwritten while the model had it mapped into memory; use a "
                        "copy that nothing writes to"
                    )
