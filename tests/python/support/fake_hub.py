"""The part of the Hugging Face Hub's HTTP interface that a download uses, on loopback."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}  # (name, branch or commit) -> (commit, {path: bytes})
        self.gated = set()
        self.requests = []  # (method, path, user agent)
        self.stall_weights = False
        self.stalled = threading.Event()
        self.closing = threading.Event()

    def publish(self, name, files, branch="main"):
        commit = hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()
        self.commits[name, branch] = self.commits[name, commit] = (commit, files)
        return commit

    def downloaded(self):
        paths = [path for method, path, _ in self.requests if method == "GET"]
        return {path.split("/", 5)[5] for path in paths if "/resolve/" in path}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["User-Agent"]))
        listing = re.fullmatch(r"/api/models/(.+)/revision/([^?]+).*", self.path)
        match = listing or re.fullmatch(r"/(.+)/resolve/([^/]+)/(.+)", self.path)
        if not match or not any(name == match[1] for name, _ in hub.commits):
            return self.reply(401, {"X-Error-Code": "RepoNotFound"})
        if (match[1], match[2]) not in hub.commits:
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        commit, files = hub.commits[match[1], match[2]]
        if listing:
            siblings = [{"rfilename": path} for path in files]
            required = {"private": False, "downloads": 0, "likes": 0, "tags": []}  # By old clients.
            body = json.dumps({"id": match[1], "sha": commit, "siblings": siblings, **required})
            return self.reply(200, {}, body.encode())
        if match[1] in hub.gated:
            return self.reply(401, {"X-Error-Code": "GatedRepo"})
        if match[3] not in files:
            return self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        body = files[match[3]]
        headers = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        return self.reply(200, headers, body)

    do_HEAD = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        if self.server.stall_weights and self.path.endswith(".safetensors"):
            self.wfile.write(body[: len(body) // 2])
            self.server.stalled.set()
            self.server.closing.wait(60)
        else:
            self.wfile.write(body)

    def log_message(self, *_):
        pass
