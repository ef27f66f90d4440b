"""Times a call of a model from Python and from C. Run it where convc's wheel is installed."""

import argparse
import tempfile
from ctypes import byref
from pathlib import Path

import convc
import numpy as np

from ..c_api import Session, link_session
from ..contest.timing import LAYERS, Call, interleave, looped, median
from ..cpu.machine import native_loop


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("shape", help="of the one input, and small, as in 1,3,8,8")
    arguments = parser.parse_args()
    model = convc.compile(arguments.model, shape=arguments.shape)
    shape = [int(size) for size in arguments.shape.split(",")]
    image = np.random.default_rng(0).random(shape, np.float32)
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder, target="host")
        session = Session(link_session(Path(folder)), 1)
    session.bind({"image": image})
    in_c = native_loop(session.api.convc_run_session, byref(session.state), session.views)
    calls = {"C": Call(in_c), "Python": Call(looped(lambda: model(image)))}
    from_c, from_python = (1e6 * median(rounds) for rounds in interleave(calls, LAYERS).values())
    print(f"{from_c:.1f} microseconds from C, and {from_python:.1f} from Python")


if __name__ == "__main__":
    main()
