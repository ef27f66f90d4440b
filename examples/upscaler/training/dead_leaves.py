"""Generated pictures to train on: opaque shapes of every size, fallen on top of each other.

Such pictures have the edges and the spectrum of photographs, and belong to nobody.
"""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

SIZE = 384
CANVAS = 2 * SIZE  # drawn larger, so that edges fall between pixels
LEAVES = 3000

Floats = NDArray[np.float64]


def topmost_leaves(random: np.random.Generator) -> NDArray[np.int32]:
    """The index of the leaf that each pixel shows."""
    canvas = Image.new("I", (CANVAS, CANVAS))
    draw = ImageDraw.Draw(canvas)
    # A density of 1 / radius**3 looks alike at every scale.
    radii = random.uniform(CANVAS**-2.0, random.uniform(3, 20) ** -2, LEAVES) ** -0.5
    upright = random.normal(0, 0.05)
    for index, radius in enumerate(radii):
        corners = random.choice([3, 4, 4, 6, 48, 48])
        around = np.exp(2j * np.pi * (np.arange(corners) + 0.5) / corners)
        around *= 1 + random.choice([0, 0.05]) * random.normal(size=corners)
        stretch = np.exp(abs(random.normal(0, 0.9)))
        turn = upright + np.pi / 2 * (random.integers(2) if index % 4 == 0 else 4 * random.random())
        outline = radius * (around.real * stretch + 1j * around.imag / stretch) * np.exp(1j * turn)
        outline += complex(*random.uniform(0, CANVAS, 2))
        draw.polygon([(point.real, point.imag) for point in outline], fill=index)
    return np.asarray(canvas)


def noise(random: np.random.Generator) -> Floats:
    """Of unit variance, with a spectrum that falls as a power of the frequency."""
    frequency = np.hypot(np.fft.fftfreq(CANVAS)[:, None], np.fft.rfftfreq(CANVAS))
    white = np.fft.rfft2(random.normal(size=(CANVAS, CANVAS)))
    field = np.fft.irfft2(white / (frequency + 4 / CANVAS) ** random.uniform(0.9, 2))
    return np.asarray((field - field.mean()) / field.std())


def picture(seed: int) -> Image.Image:
    random = np.random.default_rng(seed)
    leaf = topmost_leaves(random)
    # As in photographs, brightness varies more than hue.
    greys = random.normal(random.uniform(0.25, 0.7), random.uniform(0.08, 0.35), (LEAVES, 1))
    tints = random.normal(random.normal(0, 0.1, 3), random.uniform(0, 0.12), (LEAVES, 3))
    roughness = random.exponential(random.uniform(0, 0.08), LEAVES)
    shade = roughness[leaf] * noise(random) + 0.03 * noise(random)
    colours = ((greys + tints)[leaf] + shade[..., None]).clip(0, 1)

    sharp = Image.fromarray(np.rint(255 * colours).astype(np.uint8))
    # Each leaf is in focus or behind it.
    near, far = (ImageFilter.GaussianBlur(random.uniform(0, most)) for most in (1.5, 5))
    in_focus = Image.fromarray((random.random(LEAVES) < 0.75)[leaf]).convert("L").filter(far)
    seen = Image.composite(sharp.filter(near), sharp.filter(far), in_focus)
    return seen.resize((SIZE, SIZE), Image.Resampling.LANCZOS)
