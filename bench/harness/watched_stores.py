"""Places for a job's input and output that can tell which input files were opened."""

import ctypes
import os
import re
import struct
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.fs
import pyarrow.parquet as pq

from bench.harness.s3_endpoint import use_s3_endpoint

INPUT = "input"
BUCKET = "bucket"
IN_OPEN = 0x20
EVENT = struct.Struct("iIII")  # inotify_event, up to its name. The last field is the name's size.


@dataclass
class Seen:
    opened: set[str] = field(default_factory=set)  # Names in the input folder.
    requests: Counter[str] = field(default_factory=Counter)


class Disk:
    def __init__(self, folder: Path) -> None:
        self.root = str(folder)
        (folder / INPUT).mkdir(parents=True)

    def write(self, path: str, table: Any) -> None:
        Path(self.root, path).parent.mkdir(exist_ok=True)
        pq.write_table(table, Path(self.root, path))

    @contextmanager
    def watch(self) -> Iterator[Seen]:
        """What it gives is filled in as the block ends."""
        libc = ctypes.CDLL(None, use_errno=True)
        queue = libc.inotify_init1(os.O_NONBLOCK)
        if queue < 0 or libc.inotify_add_watch(queue, bytes(Path(self.root, INPUT)), IN_OPEN) < 0:
            raise SystemExit(f"inotify cannot watch {self.root}: {os.strerror(ctypes.get_errno())}")
        with os.fdopen(queue, "rb", buffering=0) as events:
            yield (seen := Seen())
            while chunk := events.read(1 << 16):
                while chunk:
                    end = EVENT.size + EVENT.unpack_from(chunk)[-1]
                    seen.opened.add(os.fsdecode(chunk[EVENT.size : end].rstrip(b"\0")))
                    chunk = chunk[end:]
        seen.opened.discard("")  # The folder itself.


class Bucket:
    root = f"s3://{BUCKET}"

    def __init__(self, endpoint: str, log: Path) -> None:
        self._log = log
        self._files = pyarrow.fs.S3FileSystem(
            endpoint_override=endpoint, region="us-east-1", allow_bucket_creation=True
        )
        self._files.create_dir(BUCKET)

    def write(self, path: str, table: Any) -> None:
        pq.write_table(table, f"{BUCKET}/{path}", filesystem=self._files)

    @contextmanager
    def watch(self) -> Iterator[Seen]:
        """Any request that names an input file counts as opening it."""
        start = self._log.stat().st_size
        yield (seen := Seen())
        lines = self._log.read_bytes()[start:].decode()
        for method, target in re.findall(r"([A-Z]+) (/\S*) HTTP/1", lines):
            seen.requests["LIST" if "list-type=" in target else method] += 1
            if found := re.match(rf"/{BUCKET}/{INPUT}/([^/?]+\.parquet)", unquote(target)):
                seen.opened.add(found[1])


@contextmanager
def loopback_bucket(log: Path) -> Iterator[Bucket]:
    """Starts moto, and points the S3 clients of this process and its children at it."""
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", "0"]
    with log.open("wb") as lines, subprocess.Popen(command, stdout=lines, stderr=lines) as server:
        try:
            while not (found := re.search(r"(http://127\.0\.0\.1:\d+)\s", log.read_text())):
                if server.poll() is not None:
                    raise SystemExit(f"moto did not start:\n{log.read_text()}")
                time.sleep(0.1)
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                del os.environ[name]
            use_s3_endpoint(found[1])
            yield Bucket(found[1], log)
        finally:
            server.terminate()
