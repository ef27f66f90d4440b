"""Serves an example's site on this machine, and opens it in Chromium."""

import contextlib
import functools
import http.server
import os
import queue
import signal
import subprocess
import threading
from pathlib import Path

ONLY_THIS_SERVER = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
]
# Chromium has no sandbox for root, as whom CI runs. A script's click does not allow sound.
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--mute-audio",
    "--autoplay-policy=no-user-gesture-required",
]


@contextlib.contextmanager
def visit(site, watcher):
    """Opens the page `watcher`. Gives a function that awaits its posts, and the files served."""
    posted, served = queue.Queue(), []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            if self.path in ("/", "/favicon.ico"):
                return self.reply(watcher)
            served.append(site / self.path[1:])
            return super().do_GET()

        def do_POST(self):
            posted.put(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(b"")

    handler = functools.partial(Handler, directory=site)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    profile = f"--user-data-dir={Path.cwd()}/profile{server.server_port}"
    browser = subprocess.Popen(
        ["chromium", *FLAGS, *ONLY_THIS_SERVER, profile, f"http://127.0.0.1:{server.server_port}/"],
        start_new_session=True,
    )
    try:
        yield functools.partial(posted.get, timeout=300), served
    finally:
        os.killpg(browser.pid, signal.SIGKILL)
        browser.wait()
