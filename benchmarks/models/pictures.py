"""Checks a compiled classifier on photographs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..cpu.workload import Array, aligned_copy
from .contest import first_run
from .workload import Workload, worst_error

# Of ImageNet, on which the classifiers were trained.
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def as_input(path: Path, shape: Sequence[int]) -> Array:
    from PIL import Image, ImageOps

    picture = ImageOps.fit(Image.open(path).convert("RGB"), (shape[3], shape[2]))
    planes = ((np.asarray(picture) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
    return aligned_copy(np.ascontiguousarray(planes[None], np.float32))


def check_pictures(work: Workload, folder: Path, pictures: Sequence[Path], bound: float) -> bool:
    ((name, example),) = work.inputs.items()
    inputs = {name: as_input(pictures[0], example.shape)}
    sessions = [
        first_run("convc", folder, 1, inputs),
        first_run("onnxruntime", work.fixed, 1, inputs),
    ]
    agreed, error = 0, 0.0
    for picture in pictures:
        for session in sessions:
            session.bind({name: as_input(picture, example.shape)})
            session.run()
        actual, expected = (session.outputs() for session in sessions)
        agreed += int(actual[0].argmax() == expected[0].argmax())
        error = max(error, worst_error(actual, expected))
    faults = [] if agreed == len(pictures) and error <= bound else ["FAILED"]
    subject = f"{len(pictures)} pictures"
    print(f"{work.model.name:20} {subject:16} {error:.1e}, {agreed} keep their class", *faults)
    return not faults
