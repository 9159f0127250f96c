"""One model's folder in the Hugging Face cache, which stoker shares with other libraries.

Importing huggingface_hub takes longer than loading a small model, so this reads the cache's layout
itself: https://huggingface.co/docs/huggingface_hub/guides/manage-cache
"""

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path


class NotCached(Exception):
    """The cache neither holds the named file nor knows that the repository lacks it."""


def cache_root() -> Path:
    """The folder that huggingface_hub.constants.HF_HUB_CACHE names."""
    home = os.environ.get("HF_HOME", f"{os.environ.get('XDG_CACHE_HOME', '~/.cache')}/huggingface")
    root = os.environ.get("HF_HUB_CACHE", os.environ.get("HUGGINGFACE_HUB_CACHE", f"{home}/hub"))
    return Path(os.path.expandvars(root)).expanduser()


class Snapshot:
    """What the cache holds of the model `name` at one commit."""

    def __init__(self, name: str, commit: str) -> None:
        self._repository = _repository_folder(name)
        self._commit = commit
        self._absences = self._repository / ".no_exist" / commit
        self.folder = self._repository / "snapshots" / commit

    @classmethod
    def of_revision(cls, name: str, revision: str) -> "Snapshot | None":
        """The snapshot that `revision` meant when it was last downloaded, if there is one."""
        commit = revision
        with suppress(OSError, ValueError):
            commit = (_repository_folder(name) / "refs" / revision).read_text()
        snapshot = cls(name, commit)
        is_cached = re.fullmatch("[0-9a-f]{40}", commit) and snapshot.folder.is_dir()
        return snapshot if is_cached else None

    def find(self, file: str) -> Path | None:
        """The file's place, or None if the repository is known to lack it. Raises NotCached.

        A missing file alone proves nothing: transformers, for one, never fetches modules.json.
        """
        if (self.folder / file).is_file():
            return self.folder / file
        if (self._absences / file).exists() or (self._listing and file not in self._listing):
            return None
        raise NotCached(file)

    def record_absence(self, file: str) -> None:
        """Notes that the repository lacks `file`. A read-only cache is left as it is.

        This is the only write that huggingface_hub is not left to make. It writes the same marker,
        but only after a 404 with the Hub's X-Error-Code and X-Repo-Commit headers. Behind a mirror
        that omits them, the cached model would never be known to be complete, or usable offline.
        """
        with suppress(OSError):
            (self._absences / file).parent.mkdir(parents=True, exist_ok=True)
            (self._absences / file).touch()

    @cached_property
    def _listing(self) -> set[str]:
        """All the repository's files, if snapshot_download has noted them; otherwise empty."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            tree = json.loads((self._repository / "trees" / f"{self._commit}.json").read_bytes())
            if tree["format_version"] == 1:
                return set(tree["files"])
        return set()


def _repository_folder(name: str) -> Path:
    return cache_root() / f"models--{name.replace('/', '--')}"
