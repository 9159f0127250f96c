"""An S3 server on loopback (moto) that can go away and come back with its objects."""

import logging
import re
import socket
import threading

import boto3
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import create_backend_app
from werkzeug.serving import make_server

logging.getLogger("werkzeug").setLevel(logging.ERROR)


class S3Server:
    def __init__(self, tls=None):
        self._tls = tls
        self._store = create_backend_app("s3")
        self._lock = threading.Lock()
        self._trigger = None
        self.forbidden_method = None
        self.only_region = None
        self.watch = None  # Is shown each request's method and URL.
        self.signatures = set()  # The key and the region of each request.
        self.gone = threading.Event()
        self.port = 0
        self.start()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.environment = {
            "AWS_ENDPOINT_URL_S3": self.url,
            "AWS_ACCESS_KEY_ID": "made-up",
            "AWS_SECRET_ACCESS_KEY": "made-up",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "no_proxy": "127.0.0.1",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.environment["AWS_ENDPOINT_URL_S3"],
            aws_access_key_id="made-up",
            aws_secret_access_key="made-up",
            region_name="us-east-1",
        )

    def start(self):
        self.gone.clear()
        self._server = make_server(
            "127.0.0.1", self.port, self._answer, threaded=True, ssl_context=self._tls
        )
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.socket.close()
        self.gone.set()

    def go_away_at(self, method, words, count=1):
        """Stops in the middle of the count-th request of that method with the words in its URL."""
        self.act_at(self.stop, method, words, count)

    def act_at(self, action, method, words, count=1):
        self._trigger = [method, words, count, action]

    def _answer(self, request, start_response):
        if self.watch:
            self.watch(request["REQUEST_METHOD"], request["RAW_URI"])
        if signed := re.search(
            "Credential=(.*?)/.*?/(.*?)/", request.get("HTTP_AUTHORIZATION", "")
        ):
            self.signatures.add(signed.groups())
            if self.only_region not in (None, signed[2]):
                start_response("301 Moved Permanently", [("x-amz-bucket-region", self.only_region)])
                return []
        if request["REQUEST_METHOD"] == self.forbidden_method:
            start_response("403 Forbidden", [])
            return []
        with self._lock:
            trigger = self._trigger
            if trigger and request["REQUEST_METHOD"] == trigger[0]:
                trigger[2] -= trigger[1] in request["RAW_URI"]
                if trigger[2] == 0:
                    self._trigger = None
                    trigger[3]()
            if not self.gone.is_set():
                return self._store(request, start_response)
        request["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        start_response("503 Gone", [])
        return []


class S3Buckets(S3Server):
    """With the methods of the other servers, which work even while it is answering a request."""

    store = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]

    def make_bucket(self, name):
        self.client.create_bucket(Bucket=name)
        return f"s3://{name}"

    def put(self, bucket, key, content):
        self.store.put_object(bucket, key, content)

    def remove(self, bucket, key):
        self.store.delete_object(bucket, key)

    def objects(self, bucket):
        return {
            key: self.store.get_object(bucket, key).value for key in self.store.buckets[bucket].keys
        }
