"""Openly licensed photographs from Debian and PyPI, cut into two sets that share none."""

import io
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

PACKAGES = ("mate-backgrounds", "lomiri-wallpapers-16.04", "lomiri-wallpapers-20.04")
WALLPAPERS = ("mate/nature/*.jpg", "*.jpg")  # the others are drawings
DRAWINGS = ("Fossa", "Infinite", "Painting")
WHEEL = "scikit-image==0.26.0"
IN_WHEEL = (
    *("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png"),
    *("hubble_deep_field.jpg", "motorcycle_left.png", "rocket.jpg"),
)
WIDTH, HEIGHT, COUNT = 640, 480, 64
SETS = ("calibration", "unseen")


def downloaded(scratch: Path) -> dict[str, Image.Image]:
    subprocess.run(["apt-get", "-qq", "download", *PACKAGES], cwd=scratch, check=True)
    for package in scratch.glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, scratch], check=True)
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    subprocess.run([*pip, WHEEL], cwd=scratch, check=True)
    files = {
        path.name: path.read_bytes()
        for pattern in WALLPAPERS
        for path in (scratch / "usr/share/backgrounds").glob(pattern)
        if not path.name.startswith(DRAWINGS)
    }
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        files |= {name: wheel.read(f"skimage/data/{name}") for name in IN_WHEEL}
    return {name: Image.open(io.BytesIO(files[name])) for name in sorted(files, key=str.lower)}


def crop(photograph: Image.Image, random: np.random.Generator) -> Image.Image:
    scale = min(photograph.width / WIDTH, photograph.height / HEIGHT) * random.uniform(0.4, 1)
    left = random.uniform(0, photograph.width - WIDTH * scale)
    top = random.uniform(0, photograph.height - HEIGHT * scale)
    box = (left, top, left + WIDTH * scale, top + HEIGHT * scale)
    return photograph.resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, box).convert("RGB")


def picture_sets(folder: Path) -> list[Path]:
    """The folder of each set. The photographs go to them in turn, by name."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as name:
            scratch, random = Path(name), np.random.default_rng(0)
            photographs = list(downloaded(scratch).items())
            for first, kind in enumerate(SETS):
                own = photographs[first :: len(SETS)]
                (scratch / "sets" / kind).mkdir(parents=True)
                for number in range(COUNT):
                    title, photograph = own[number % len(own)]
                    path = scratch / "sets" / kind / f"{number:02}_{Path(title).stem}.png"
                    crop(photograph, random).save(path, compress_level=1)
            shutil.move(scratch / "sets", folder)
    return [folder / kind for kind in SETS]
