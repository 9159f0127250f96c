"""What the stand-ins for Google Cloud Storage and Azure share, and a trap for stray requests."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.RLock()
        self.watch = None
        """Is shown each request's method and URL first, and may give a status to answer with."""
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up in the middle of an answer when they have read enough, or are killed."""

    def stop(self):
        self.shutdown()
        self.server_close()

    def act_at(self, action, method, words, count=1):
        """Calls `action` at the count-th request of that method with the words in its URL."""

        def watch(request_method, url):
            nonlocal count
            count -= request_method == method and words in url
            if count:
                return None
            self.watch = None
            return action()

        self.watch = watch


class Trap(LoopbackServer):
    """As the proxy and the metadata service, it gets whatever is not for our own servers."""

    def __init__(self):
        requests = self.requests = []

        class Handler(BaseHTTPRequestHandler):
            def parse_request(self):
                if super().parse_request():
                    requests.append(f"{self.command} {self.path}")
                    self.send_error(403)
                return False

            def log_message(self, *args):
                pass

        super().__init__(Handler)
        self.environment = {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "AWS_METADATA_ENDPOINT": self.url,
            "GCE_METADATA_ROOT": self.url.removeprefix("http://"),
            "GCE_METADATA_HOST": self.url.removeprefix("http://"),
            "AZURE_POD_IDENTITY_AUTHORITY_HOST": self.url,
        }
        for name, value in [("http", self.url), ("https", self.url), ("no", "127.0.0.1")]:
            self.environment |= {f"{name}_proxy": value, f"{name.upper()}_PROXY": value}
