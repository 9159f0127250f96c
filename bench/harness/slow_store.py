"""A read-only S3 bucket on loopback, with the latency of a distant one and next to no CPU cost."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from bench.harness.s3_endpoint import use_s3_endpoint

BUCKET = "bucket"
FOLDER = "rows/"


@contextmanager
def slow_store(files: dict[str, bytes], latency: float) -> Iterator[str]:
    """Serves the files, points this process's S3 client at them, and gives their folder's path."""
    objects = {f"/{BUCKET}/{FOLDER}{name}": content for name, content in files.items()}
    entries = "".join(
        f"<Contents><Key>{FOLDER}{name}</Key><Size>{len(content)}</Size></Contents>"
        for name, content in files.items()
    )
    listing = f"<ListBucketResult><KeyCount>{len(files)}</KeyCount>{entries}</ListBucketResult>"

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_HEAD(self) -> None:
            self.answer(b"" if self.path.strip("/") == BUCKET else objects.get(self.path))

        def do_GET(self) -> None:
            content = objects.get(self.path)
            if prefix := parse_qs(urlsplit(self.path).query).get("prefix"):
                content = (listing if prefix == [FOLDER] else "<ListBucketResult/>").encode()
            if content and "Range" in self.headers:
                first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
                content = content[first : last + 1]
            self.answer(content)
            self.wfile.write(content or b"")

        def answer(self, content: bytes | None) -> None:
            time.sleep(latency)
            self.send_response(404 if content is None else 200)
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            """Requests are not logged."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        use_s3_endpoint(f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"s3://{BUCKET}/{FOLDER}"
        server.shutdown()
