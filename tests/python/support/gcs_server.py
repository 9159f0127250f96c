"""The package gcp-storage-emulator on loopback, with what deltalake needs added."""

import logging
from functools import partial
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener
from xml.sax.saxutils import escape

from gcp_storage_emulator import server as emulator
from loopback_server import LoopbackServer

logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)


class Handler(emulator.RequestHandler):
    def parse_request(self):
        if not super().parse_request():
            return False
        if status := self.server.watch and self.server.watch(self.command, self.path):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_error(status)
            return False
        return True

    def end_headers(self):
        self.send_header("Last-Modified", self.date_time_string())
        self.send_header("ETag", '"1"')
        super().end_headers()

    def do_PUT(self):
        """The emulator lacks the upload of the XML API."""
        with self.server.lock:
            if urlsplit(self.path).query:
                return super().do_PUT()
            bucket, key = unquote(self.path)[1:].split("/", 1)
            content = self.rfile.read(int(self.headers["Content-Length"]))
            is_there = key in self.storage.objects.get(bucket, {})
            if is_there and self.headers["x-goog-if-generation-match"] == "0":
                return self.send_error(412)
            resource = emulator.objects._make_object_resource(
                self.server.url, bucket, key, "application/octet-stream", str(len(content))
            )
            self.storage.create_file(
                bucket, key, content, emulator.objects._checksums(content, resource)
            )
        self.send_response(200)
        return self.end_headers()

    def do_POST(self):
        with self.server.lock:
            super().do_POST()

    def do_DELETE(self):
        with self.server.lock:
            super().do_DELETE()

    def do_HEAD(self):
        bucket, _, key = unquote(urlsplit(self.path).path)[1:].partition("/")
        item = self.storage.objects.get(bucket, {}).get(key)
        self.send_response(200 if item else 404)
        self.send_header("Content-Length", item["size"] if item else 0)
        self.end_headers()

    def do_GET(self):
        """The emulator lacks the listing of the XML API."""
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if "list-type" not in query:
            return super().do_GET()
        objects = self.storage.objects.get(url.path.strip("/").replace("%2D", "-"), {})
        items = "".join(
            f"<Contents><Key>{escape(key)}</Key><Size>{item['size']}</Size>"
            f"<LastModified>{item['updated']}</LastModified></Contents>"
            for key, item in sorted(objects.items())
            if key.startswith(query.get("prefix", "")) and key > query.get("start-after", "")
        )
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"<ListBucketResult>{items}</ListBucketResult>".encode())
        return None


class GcsServer(LoopbackServer):
    def __init__(self):
        self.storage = emulator.Storage(use_memory_fs=True)
        super().__init__(partial(Handler, self.storage))
        self.environment = {"STORAGE_EMULATOR_HOST": self.url}

    def make_bucket(self, name):
        emulator.buckets.create_bucket(name, self.storage)
        return f"gs://{name}"

    def put(self, bucket, key, content):
        url = f"{self.url}/upload/storage/v1/b/{bucket}/o?uploadType=media&name={quote(key)}"
        request = Request(url, content, {"Content-Type": "application/octet-stream"})
        build_opener(ProxyHandler({})).open(request).close()

    def remove(self, bucket, key):
        with self.lock:
            self.storage.delete_file(bucket, key)

    def objects(self, bucket):
        with self.lock:
            keys = sorted(self.storage.objects.get(bucket, {}))
            return {key: self.storage.get_file(bucket, key) for key in keys}
