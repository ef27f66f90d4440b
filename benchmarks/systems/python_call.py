"""Times a call of a model from Python and from C. Run it where convc's wheel is installed."""

import argparse
import statistics
import tempfile
import timeit
from pathlib import Path

import convc
import numpy as np

from benchmarks.systems.timed import native_timer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("shape", help="of the one input, and small, as in 1,3,8,8")
    arguments = parser.parse_args()
    model = convc.compile(arguments.model, shape=arguments.shape)
    shape = [int(size) for size in arguments.shape.split(",")]
    image = np.float32(np.arange(np.prod(shape)).reshape(shape) * 7919 % 1000 / 1000)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--shape", arguments.shape, "--target=host"]
        timer = native_timer("convc", arguments.model, flags, Path(folder))
    samples = [
        (timer("run_often")[0], timeit.timeit(lambda: model(image), number=1000)) for _ in range(21)
    ]
    from_c, from_python = (1e3 * statistics.median(each) for each in zip(*samples, strict=True))
    print(f"{from_c:.1f} microseconds from C, and {from_python:.1f} from Python")


if __name__ == "__main__":
    main()
