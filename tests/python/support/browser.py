"""Headless Chromium on local files, driven by the DevTools protocol over two pipes."""

import itertools
import json
import subprocess
from pathlib import Path

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # Containers run tests as root, which the sandbox refuses.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self, program, profile):
        # Chromium takes commands on descriptor 3, and answers on 4.
        shell = ["timeout", "300", "sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >&2', "sh"]
        self._process = subprocess.Popen(
            [*shell, program, *FLAGS, f"--user-data-dir={profile}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._messages = self._read_messages()
        self._ids = itertools.count(1)
        self._session = {}
        self.events = []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.communicate()

    def call(self, method, **parameters):
        command = {"id": next(self._ids), "method": method, "params": parameters, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        answer = self._wait_for(lambda message: message.get("id") == command["id"])
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path):
        """Loads the page. `events` are then those of this page alone."""
        self.events.clear()
        self.call("Page.navigate", url=Path(path).as_uri())
        self.evaluate(
            "document.readyState == 'complete' || new Promise(r => addEventListener('load', r))"
        )

    def show_as(self, width, scheme="light"):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 600}
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.call("Emulation.setEmulatedMedia", features=[preference])

    def evaluate(self, script):
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        """The expression's value for each element `e` that the selector finds."""
        elements = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{elements}.map(e => {expression})")

    def _wait_for(self, is_wanted):
        for message in self._messages:
            if is_wanted(message):
                return message
            self.events.append(message)
        raise AssertionError("the browser has ended")

    def _read_messages(self):
        pending = b""
        while data := self._process.stdout.read1():
            *whole, pending = (pending + data).split(b"\0")
            yield from map(json.loads, whole)
