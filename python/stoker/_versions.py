"""Tells one version of a model's files from another."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stoker.errors import ModelError


class State(NamedTuple):
    """A file's size and times."""

    size: int
    modified_ns: int
    changed_ns: int

    def was_written_since(self, earlier: "State") -> bool:
        """The ctime does not tell: chmod moves it, and so do some FUSE mounts by themselves."""
        return (self.size, self.modified_ns) != (earlier.size, earlier.modified_ns)


def state_of(file: Path) -> State | None:
    """None if the file is missing."""
    try:
        found = file.stat()
    except OSError:
        return None
    return State(found.st_size, found.st_mtime_ns, found.st_ctime_ns)


class Version:
    """Files as they are at this moment."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._states = {file.absolute(): state_of(file) for file in files}

    def require_unchanged(self) -> None:
        for file, state in self._states.items():
            now = state_of(file)
            if state is None or now is None or now.was_written_since(state):
                raise ModelError(
                    f"{file} has changed or gone since the model was opened; use a copy that "
                    "nothing writes to, or load the model again"
                )

    def digest(self) -> str:
        """Equal for the same bytes, wherever they lie. Raises if the files have changed."""
        import hashlib

        self.require_unchanged()
        digests = sorted(_digest_of(file, state) for file, state in self._states.items())
        self.require_unchanged()
        return hashlib.sha256(b"".join(digests)).hexdigest()[:32]


@functools.lru_cache(maxsize=1024)
def _digest_of(file: Path, state: State | None) -> bytes:
    import hashlib

    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while block := stream.read(1 << 20):
            digest.update(block)
    return digest.digest()
