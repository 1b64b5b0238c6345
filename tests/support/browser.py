"""Headless Chromium, driven over its DevTools pipe: no driver, and no port."""

import json
import os
import select
import shutil
import signal
import subprocess
from contextlib import contextmanager
from itertools import count

FLAGS = (
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe",
    "--disable-ipc-flooding-protection",  # A test clicks faster than a page may change its address.
)  # fmt: skip
_PATIENCE_SECONDS = 120


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)


@contextmanager
def open_browser(profile):
    flags = [*FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * (os.geteuid() == 0)]
    # Chromium reads commands from descriptor 3, and answers on 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    with subprocess.Popen(
        [*shell, find_chromium(), *flags],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as process:
        try:
            yield Browser(process)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


class Browser:
    def __init__(self, process):
        self.events = []
        self._process = process
        self._ids = count(1)
        self._unread = b""
        self._session = {}
        target = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def send(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (reply := self._receive()).get("id") != message["id"]:
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def open(self, path, *, width=1280, scheme="light", place=""):
        metrics = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **metrics)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[feature])
        for url in ("about:blank", path.as_uri() + place):  # A new fragment alone loads nothing.
            self.events.clear()
            self.send("Page.navigate", url=url)
            while not self.heard("Page.loadEventFired"):
                self._receive()

    def back(self):
        script = """new Promise((done) => {
            addEventListener("popstate", () => done(), {once: true});
            history.back();
        })"""
        self.send("Runtime.evaluate", expression=script, awaitPromise=True)

    def type(self, selector, text):
        self.click(selector)
        self.send("Input.insertText", text=text)

    def boxes(self, selector):
        """Where each visible match is, in the window."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        visible = f"{found}.filter((element) => element.checkVisibility())"
        return self.evaluate(f"{visible}.map((each) => each.getBoundingClientRect().toJSON())")

    def evaluate(self, expression):
        reply = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def texts(self, selector):
        found = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate(f"[...{found}].map((element) => element.textContent)")

    def click(self, selector, index=0):
        """Click with the mouse, so that an element which is hidden or covered is missed."""
        box = self.evaluate(f"""{{
            const element = document.querySelectorAll({json.dumps(selector)})[{index}];
            element.scrollIntoView({{block: "center", inline: "center"}});
            element.getBoundingClientRect().toJSON()
        }}""")
        at = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **at)

    def heard(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def _receive(self):
        while b"\0" not in self._unread:
            ready = select.select([self._process.stdout], [], [], _PATIENCE_SECONDS)[0]
            chunk = ready and self._process.stdout.read(1 << 20)
            assert chunk, "Chromium has ended, or does not answer."
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message
