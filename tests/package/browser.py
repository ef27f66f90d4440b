"""browser.py SITE TOOL MODEL: opens examples/web in Chromium, and checks the picture it shows."""

import functools
import http.server
import os
import queue
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

site, tool, model = map(Path, sys.argv[1:])
posted, served = queue.Queue(), []

# Shows the example in a frame, and posts what it says and both its canvases.
WATCHER = b"""<!doctype html><iframe src="index.html"></iframe><script>
const timer = setInterval(async () => {
  const page = frames[0].document, status = page.getElementById("status");
  if (!status || status.dataset.state === "busy") return;
  clearInterval(timer);
  await fetch("/", {method: "POST", body: status.textContent});
  for (const canvas of page.querySelectorAll("canvas")) {
    const {width, height} = canvas;
    const {data} = canvas.getContext("2d").getImageData(0, 0, width, height);
    await fetch("/", {method: "POST", body: new Blob([new Int32Array([height, width]), data])});
  }
}, 100);
</script>"""


class Handler(http.server.SimpleHTTPRequestHandler):
    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path in ("/", "/favicon.ico"):
            return self.reply(WATCHER)
        served.append(site / self.path[1:])
        return super().do_GET()

    def do_POST(self):
        posted.put(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(b"")


def picture():
    body = posted.get(timeout=60)
    return np.frombuffer(body, np.uint8, offset=8).reshape(*np.frombuffer(body, np.int32, 2), 4)


handler = functools.partial(Handler, directory=site)
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
only_this_server = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
]
# Chromium has no sandbox for root, as whom CI runs.
flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={Path.cwd()}/profile"]
browser = subprocess.Popen(
    ["chromium", *flags, *only_this_server, f"http://127.0.0.1:{server.server_port}/"],
    start_new_session=True,
)
try:
    status = posted.get(timeout=300).decode()
    assert status.startswith("Enlarged"), status
    small, large = picture(), picture()
finally:
    os.killpg(browser.pid, signal.SIGKILL)
    browser.wait()

# The reference is slow, so it gets a corner. The corner's own inner edges differ.
corner, margin = 40, 12
np.save("small.npy", small[None, :corner, :corner, :3] / np.float32(255))
reference = [
    "--whole",
    "--layout=nhwc",
    "--target=reference",
    "--input=small.npy",
    "-o",
    "large.npy",
]
subprocess.run([tool, "run", model, *reference], check=True)
size = 3 * (corner - margin)
expected = 255 * np.load("large.npy")[0, :size, :size]
assert large.shape == (3 * small.shape[0], 3 * small.shape[1], 4) and expected.std() > 1
assert np.abs(large[:size, :size, :3] - expected).max() < 0.51
assert (large[..., 3] == 255).all()

download = sum(file.stat().st_size for file in served)
print(f"{status} The download is {download} bytes, and the model has {model.stat().st_size}.")
assert download <= model.stat().st_size + 300_000
