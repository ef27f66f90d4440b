"""Shrinks photographs, enlarges them with a model and with bicubic, and prints the RGB PSNR.

Needs numpy, onnxruntime and pillow; and scikit-image, whose photographs are the default.
"""

import argparse
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

FACTOR = 3
PHOTOGRAPHS = (
    *("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png"),
    *("hubble_deep_field.jpg", "motorcycle_left.png", "rocket.jpg", "text.png"),
)


def psnr(picture: Image.Image, original: Image.Image) -> float:
    difference = np.asarray(picture, np.float64) - np.asarray(original)
    return float(10 * np.log10(255**2 / np.mean(difference**2)))


def enlarge(session: onnxruntime.InferenceSession, small: Image.Image) -> Image.Image:
    planes = np.asarray(small, np.float32).transpose(2, 0, 1)[None] / 255
    (large,) = session.run(None, {"small": planes})
    return Image.fromarray(np.rint(255 * large[0].transpose(1, 2, 0)).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("pictures", nargs="*", type=Path)
    options = parser.parse_args()
    paths = options.pictures or [
        Path(str(distribution("scikit-image").locate_file(f"skimage/data/{name}")))
        for name in PHOTOGRAPHS
    ]
    session = onnxruntime.InferenceSession(options.model)
    scores = {}
    for path in paths:
        whole = Image.open(path).convert("RGB")
        width, height = whole.width // FACTOR, whole.height // FACTOR
        original = whole.crop((0, 0, FACTOR * width, FACTOR * height))
        small = original.resize((width, height), Image.Resampling.BICUBIC)
        bicubic = small.resize(original.size, Image.Resampling.BICUBIC)
        scores[path.stem] = psnr(bicubic, original), psnr(enlarge(session, small), original)
    scores["mean"] = tuple(np.mean(list(scores.values()), axis=0))
    print(f"{'PSNR, dB':20} bicubic   model")
    for name, (baseline, model) in scores.items():
        print(f"{name:20} {baseline:7.2f} {model:7.2f}")


if __name__ == "__main__":
    main()
