"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import select
import signal
import subprocess
from contextlib import suppress
from itertools import count

PATIENCE = 120  # Seconds of silence after which a test fails, so that it cannot hang.
FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
    "--window-size=1280,800",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    def __init__(self, program, profile):
        # Chromium takes commands on descriptor 3, and answers on 4.
        redirect = 'exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
        command = ["sh", "-c", redirect, program, *FLAGS, f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self._ids, self._unread, self._session, self._events = count(1), b"", {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Network", "Log":
            self.call(f"{domain}.enable")
        self.call("Page.setLifecycleEventsEnabled", enabled=True)

    def close(self):
        """The profile is thrown away, so there is no need to wait for an orderly exit."""
        with self._process, suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def open(self, path):
        self._events.clear()
        # The load of an earlier page, such as about:blank, may be reported late.
        loaded = "load", self.call("Page.navigate", url=path.as_uri())["loaderId"]
        while loaded not in [
            (e["name"], e["loaderId"]) for e in self.events("Page.lifecycleEvent")
        ]:
            self._events.append(self._receive())

    def events(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="node.textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {expression})")

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def press(self, *keys):
        codes = {"Tab": 9, "Enter": 13, "Escape": 27, "End": 35, "ArrowLeft": 37, "ArrowRight": 39}
        for key in keys:
            text = "\r" if key == "Enter" else key * (len(key) == 1)
            event = {"key": key, "windowsVirtualKeyCode": codes.get(key, 0)}
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **event)
            self.call("Input.dispatchKeyEvent", type="keyUp", **event)

    def emulate(self, width=1280, scheme="light"):
        metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.call("Emulation.setEmulatedMedia", features=features)

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != request["id"]:
            self._events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            pipe = self._process.stdout.fileno()
            waiting = select.poll()
            waiting.register(pipe, select.POLLIN)
            assert waiting.poll(1000 * PATIENCE), "Chromium does not answer"
            more = os.read(pipe, 2**16)
            assert more, "Chromium has ended"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)
