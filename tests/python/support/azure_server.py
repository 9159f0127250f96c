"""A mock of the calls that Arrow and deltalake make to Azure Storage, from its REST reference.

It has one account, whose blobs and Data Lake paths are served on one port. A container has the
hierarchical namespace or not, though on Azure that is the account's choice.
"""

import base64
import hmac
import itertools
import json
import re
from dataclasses import dataclass, field
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from loopback_server import LoopbackServer

ACCOUNT = "madeup"
KEY = base64.b64encode(b"a made-up key").decode()
SAS_TOKEN = "sv=2024-11-04&sp=racwdlmeop&sr=c&sig=made%2Bup%3D"
SIGNED_HEADERS = [
    *("Content-Encoding", "Content-Language", "Content-Length", "Content-MD5", "Content-Type"),
    *("Date", "If-Modified-Since", "If-Match", "If-None-Match", "If-Unmodified-Since", "Range"),
]
VERSIONS = itertools.count(1)


@dataclass
class Blob:
    content: bytes = b""
    etag: str = field(default_factory=lambda: f'"0x{next(VERSIONS):X}"')
    modified: str = field(default_factory=lambda: formatdate(usegmt=True))
    blocks: dict = field(default_factory=dict)
    is_leased: bool = False


class RefusalError(Exception):
    """A status and an error code."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def handle_expect_100(self):
        """The SDK misreads an answer that follows a 100 at once, as one to an empty body would."""
        return self.headers["Content-Length"] == "0" or super().handle_expect_100()

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        try:
            if status := self.server.watch and self.server.watch(self.command, self.path):
                raise RefusalError(status, "ServerBusy" if status == 503 else "MadeUp")
            self.authorize(url.path)
            with self.server.lock:
                status, headers, body = self.serve(*self.place_of(url.path))
        except RefusalError as refusal:
            status, code = refusal.args
            headers = {"x-ms-error-code": code}
            if self.command != "HEAD":
                headers["Content-Type"] = "application/xml"
            body = f"<Error><Code>{code}</Code><Message>Refused.</Message></Error>".encode()
        self.send_response(status)
        usual = {"Content-Length": len(body), "x-ms-request-server-encrypted": "true"}
        for name, value in (usual | self.headers_of(Blob()) | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_DELETE = answer

    def authorize(self, path):
        if self.query.get("sig") == dict(parse_qsl(SAS_TOKEN))["sig"]:
            return
        values = [self.headers.get(name, "") for name in SIGNED_HEADERS]
        own = sorted((k.lower(), v) for k, v in self.headers.items() if k.lower()[:5] == "x-ms-")
        lines = [self.command, *("" if value == "0" else value for value in values)]
        lines += [*map(":".join, own), f"/{ACCOUNT}{path}"]
        lines += [f"{name.lower()}:{value}" for name, value in sorted(self.query.items())]
        digest = hmac.digest(base64.b64decode(KEY), "\n".join(lines).encode(), "sha256")
        expected = f"SharedKey {ACCOUNT}:{base64.b64encode(digest).decode()}"
        if self.headers["Authorization"] != expected:
            raise RefusalError(403, "AuthenticationFailed")

    def place_of(self, path):
        container, _, key = unquote(path).removeprefix(f"/{ACCOUNT}")[1:].partition("/")
        if container not in self.server.containers:
            raise RefusalError(404, "ContainerNotFound")
        self.is_hierarchical = container in self.server.hierarchical
        return self.server.containers[container], key

    def serve(self, blobs, key):
        if self.query.get("action") == "getAccessControl":
            if not self.is_hierarchical:
                raise RefusalError(400, "HierarchicalNamespaceNotEnabled")
            names = ["x-ms-owner", "x-ms-group", "x-ms-permissions"]
            return 200, dict.fromkeys(names, "-") | {"x-ms-acl": "user::rwx"}, b""
        if self.query.get("comp") == "list":
            return self.list_blobs(blobs)
        if self.query.get("resource") == "filesystem":
            return self.list_paths(blobs)
        if not key:
            names = ["has-immutability-policy", "has-legal-hold", "deny-encryption-scope-override"]
            names += ["default-encryption-scope"]
            return 200, {f"x-ms-{name}": "false" for name in names}, b""
        if self.command == "PUT":
            return self.put(blobs, key)
        if key not in blobs and self.is_hierarchical and children(blobs, key + "/"):
            return 200, {"x-ms-meta-hdi_isfolder": "true"}, b""
        blob = existing(blobs, key)
        if self.command == "DELETE":
            self.require_lease(blob)
            del blobs[key]
            return 200 if self.is_hierarchical else 202, {}, b""
        wanted = self.headers["x-ms-range"] or self.headers["Range"]
        if not wanted:
            return 200, self.headers_of(blob) | {"x-ms-copy-status": "success"}, blob.content
        first, last = map(int, re.findall(r"\d+", wanted))
        content = blob.content[first : last + 1]
        extent = f"bytes {first}-{first + len(content) - 1}/{len(blob.content)}"
        return 206, self.headers_of(blob) | {"Content-Range": extent}, content

    def put(self, blobs, key):
        operation = self.query.get("comp")
        if operation == "lease":
            blob, action = existing(blobs, key), self.headers["x-ms-lease-action"]
            if action == "acquire" and blob.is_leased:
                raise RefusalError(409, "LeaseAlreadyPresent")
            blob.is_leased = action == "acquire"
            lease = {"x-ms-lease-id": self.headers["x-ms-proposed-lease-id"], "x-ms-lease-time": 0}
            return {"acquire": 201, "break": 202, "release": 200}[action], lease, b""
        if operation == "block":
            existing(blobs, key).blocks[self.query["blockid"]] = self.body
            return 201, {}, b""

        self.require_lease(blobs.get(key, Blob()))
        if self.headers["If-None-Match"] == "*" and key in blobs:
            raise RefusalError(409, "BlobAlreadyExists")
        if source := self.headers["x-ms-rename-source"]:
            blobs[key] = blobs.pop(self.place_of(urlsplit(source).path)[1])
        elif source := self.headers["x-ms-copy-source"]:
            blobs[key] = Blob(existing(*self.place_of(urlsplit(source).path)).content)
            return 202, {"x-ms-copy-id": "1", "x-ms-copy-status": "success"}, b""
        elif operation == "blocklist":
            names = re.findall(r"<Latest>(.*?)</Latest>", self.body.decode())
            blobs[key] = Blob(b"".join(existing(blobs, key).blocks[name] for name in names))
        else:
            blobs[key] = Blob(self.body)
        return 201, {}, b""

    def require_lease(self, blob):
        if blob.is_leased and not self.headers["x-ms-lease-id"]:
            raise RefusalError(412, "LeaseIdMissing")

    def list_blobs(self, blobs):
        prefix = self.query.get("prefix", "")
        names = sorted(key for key in blobs if key.startswith(prefix))
        names = children(blobs, prefix) if "delimiter" in self.query else names
        names = [name for name in names if name >= self.query.get("startFrom", "")]
        items = ""
        for name in names[: int(self.query.get("maxresults", 5000))]:
            if "delimiter" in self.query and name.endswith("/") and name != prefix:
                items += f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
                continue
            blob = blobs[name]
            items += (
                f"<Blob><Name>{escape(name)}</Name><Properties><Etag>{blob.etag}</Etag>"
                f"<Last-Modified>{blob.modified}</Last-Modified><Content-Type>data</Content-Type>"
                f"<Content-Length>{len(blob.content)}</Content-Length></Properties></Blob>"
            )
        body = f"<EnumerationResults><Blobs>{items}</Blobs></EnumerationResults>"
        return 200, {"Content-Type": "application/xml"}, body.encode()

    def list_paths(self, blobs):
        folder = self.query.get("directory", "").strip("/")
        names = [folder] if folder in blobs else children(blobs, folder and folder + "/")
        if folder and not names:
            raise RefusalError(404, "PathNotFound")
        paths = []
        for name in names:
            blob = blobs.get(name, Blob())
            path = {"name": name.rstrip("/"), "contentLength": str(len(blob.content))}
            path |= {"isDirectory": str(name not in blobs).lower(), "lastModified": blob.modified}
            paths.append(path | dict.fromkeys(["etag", "owner", "group", "permissions"], "-"))
        return 200, {}, json.dumps({"paths": paths}).encode()

    @staticmethod
    def headers_of(blob):
        return {
            "ETag": blob.etag,
            "Last-Modified": blob.modified,
            "x-ms-creation-time": blob.modified,
            "x-ms-blob-type": "BlockBlob",
            "x-ms-server-encrypted": "true",
            "x-ms-lease-state": "available",
            "x-ms-lease-status": "unlocked",
        }


def existing(blobs, key):
    if key not in blobs:
        raise RefusalError(404, "BlobNotFound")
    return blobs[key]


def children(blobs, prefix):
    """The keys that begin with the prefix, each cut after the next slash."""
    rests = (key[len(prefix) :].partition("/") for key in blobs if key.startswith(prefix))
    return sorted({prefix + name + slash for name, slash, _ in rests})


class AzureServer(LoopbackServer):
    def __init__(self):
        self.containers = {}
        self.hierarchical = set()
        super().__init__(Handler)
        self.endpoint = f"BlobEndpoint={self.url}/{ACCOUNT};"
        connection = f"AccountName={ACCOUNT};AccountKey={KEY};{self.endpoint}"
        self.environment = {"AZURE_STORAGE_CONNECTION_STRING": connection}

    def make_bucket(self, name):
        self.containers[name] = {}
        return f"abfss://{name}@{ACCOUNT}.dfs.core.windows.net"

    def put(self, container, key, content):
        with self.lock:
            self.containers[container][key] = Blob(content)

    def remove(self, container, key):
        with self.lock:
            del self.containers[container][key]

    def objects(self, container):
        with self.lock:
            return {key: blob.content for key, blob in sorted(self.containers[container].items())}
