"""web_upscaler.py SITE TOOL MODEL: opens examples/web, and checks the picture that it shows."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from browser import visit

site, tool, model = map(Path, sys.argv[1:])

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


def picture(body):
    return np.frombuffer(body, np.uint8, offset=8).reshape(*np.frombuffer(body, np.int32, 2), 4)


with visit(site, WATCHER) as (receive, served):
    status = receive().decode()
    assert status.startswith("Enlarged"), status
    small, large = picture(receive()), picture(receive())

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
