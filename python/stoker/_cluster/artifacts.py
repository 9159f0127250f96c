"""The files of a model, a tokenizer or the like, as they travel from the driver to the workers."""

import atexit
import fcntl
import functools
import hashlib
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from stoker._versions import Version, state_of
from stoker.errors import ModelError


@dataclass(frozen=True)
class Artifact:
    """Files under one folder of the driver's."""

    root: Path
    files: tuple[str, ...]
    entry: str
    """What the option names within the root: a file, or "." for the folder itself."""

    name: str
    """Changes when any of the files does."""

    digest: str
    """The same for every copy of the files."""

    @classmethod
    def of(cls, root: Path, files: Iterable[Path], entry: Path) -> "Artifact":
        """Takes those of `files` that lie under `root`. All paths are absolute."""
        own = sorted({os.fspath(f.relative_to(root)) for f in files if f.is_relative_to(root)})
        name, digest = _name_of(root, own), Version(root / file for file in own).digest()
        return cls(root, tuple(own), os.fspath(entry.relative_to(root)), name, digest)

    def is_here(self) -> bool:
        """Whether this machine sees the driver's own files, as on a shared file system."""
        return _name_of(self.root, self.files) == self.name

    def require_at(self, root: Path) -> Version:
        """The files under `root`, which must be the driver's or have the same bytes."""
        files = [root / file for file in self.files]
        version = Version(files)
        is_same = root == self.root and self.is_here()
        if not is_same and not (all(map(Path.exists, files)) and version.digest() == self.digest):
            raise ModelError(
                f"the files in {root} are not those that the job began with; use a copy of the "
                "model that nothing writes to, and the same on every node"
            )
        return version

    def archive(self) -> Path:
        """A zip file that lasts as long as the driver: Spark reads it for each new executor."""
        path = _archive_folder() / f"{self.name}.zip"
        if not path.exists():
            version = self.require_at(self.root)
            # Weights do not compress, and some file systems date their files to 1970.
            with (
                tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as stream,
                zipfile.ZipFile(stream, "w", strict_timestamps=False) as archive,
            ):
                for file in self.files:
                    archive.write(self.root / file, file)
            version.require_unchanged()
            Path(stream.name).replace(path)
        return path

    def unpack_once(self, parent: Path, open_archive: Callable[[], IO[bytes]]) -> Path:
        """Its folder under `parent`. Of a machine's processes, only the first opens the archive."""
        folder = parent / self.name
        parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                with zipfile.ZipFile(open_archive()) as archive:
                    archive.extractall(partial)
                partial.rename(folder)
        return folder


def _name_of(root: Path, files: Iterable[str]) -> str:
    states = [(file, state_of(root / file)) for file in files]
    return "stoker-" + hashlib.sha256(ascii((root, states)).encode()).hexdigest()[:16]


@functools.cache
def _archive_folder() -> Path:
    folder = tempfile.mkdtemp(prefix="stoker-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
