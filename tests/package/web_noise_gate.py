"""web_noise_gate.py SITE TOOL EXAMPLE: opens examples/noise_gate, and checks its sound."""

import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
from browser import visit

site, tool, example = map(Path, sys.argv[1:])
RATE, FRAME = 48000, 32

# Shows the example in a frame and uses it, and posts what it says and the sounds that it made.
WATCHER = b"""<!doctype html><iframe src="index.html"></iframe><script>
onload = async () => {
  const page = frames[0], element = (id) => page.document.getElementById(id);
  const post = (body) => fetch("/", {method: "POST", body});
  const pause = () => new Promise((resume) => setTimeout(resume, 50));
  async function report() {
    while (element("status").dataset.state === "busy") await pause();
    await post(element("status").textContent);
  }
  function choose(bytes) {
    const transfer = new DataTransfer();
    transfer.items.add(new File([bytes], "sound.wav"));
    element("chooser").files = transfer.files;
    element("chooser").dispatchEvent(new Event("change"));
    return report();
  }
  await report();
  await choose("not a sound");
  await choose(await (await fetch("sound.wav")).blob());
  const {sounds} = await page.eval('import("./page.js")');
  await post(sounds.before.getChannelData(0));
  await post(sounds.after.getChannelData(0));
  element("play-after").click();
  await report();
};
</script>"""

subprocess.run([sys.executable, example / "make_model.py", "made.onnx"], check=True)
assert onnx.load("made.onnx") == onnx.load(example / "gate.onnx"), "gate.onnx is out of date"

# Hiss, a tone that stops at once, and one that fades away. The last block is short.
seconds = np.arange(RATE * 7 // 10 + FRAME) / RATE
loudness = np.interp(
    seconds, [0.1, 0.101, 0.2, 0.201, 0.4, 0.401, 0.6], [0, 0.5, 0.5, 0, 0, 0.2, 0]
)
hiss = np.random.default_rng(1).uniform(-0.03, 0.03, seconds.size)
sound = loudness * np.sin(2 * np.pi * 440 * seconds) + hiss
with wave.open(str(site / "sound.wav"), "wb") as file:
    file.setparams((1, 2, RATE, 0, "NONE", ""))
    file.writeframes(np.rint(32767 * sound).astype("<i2").tobytes())

with visit(site, WATCHER) as (receive, served):
    for start in ["Gated 2.0 seconds", "The sound cannot be gated", "Gated 0.7 seconds"]:
        status = receive().decode()
        print(status)
        assert status.startswith(start)
    before, after = (np.frombuffer(receive(), np.float32) for _ in range(2))
    status = receive().decode()
    assert status == "Played through the gate.", status
assert np.abs(before - sound).max() < 1e-4

np.save("noisy.npy", before[None, None])
reference = ["--target=reference", "--input=noisy.npy", "-o", "gated.npy"]
subprocess.run([tool, "run", example / "gate.onnx", *reference], check=True)
error = np.abs(after - np.load("gated.npy")[0, 0]).max()
print(f"The worklet's samples are within {error:.1e} of the reference's for the whole signal.")
assert error < 1e-5


def gain(start, end):
    part = slice(int(start * RATE), int(end * RATE))
    return np.linalg.norm(after[part]) / np.linalg.norm(before[part])


assert gain(0, 0.1) == gain(0.35, 0.4) == gain(0.65, 0.7) == 0
assert gain(0.12, 0.2) > 0.99
# Only a state that outlives many blocks holds the gate open after the tone.
assert gain(0.21, 0.27) > 0.99
