"""Single nodes whose right answers ONNX Runtime gives, and a way to run many of them at once."""

import functools
import re

import numpy as np
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state
from support import Workspace, differing, model_of, peer_session, relative_error, side_by_side

OPSET = 24
MOST_IN_A_MODEL = 12


class Input:
    """An operand that comes at run time. `axes` has a letter for each open size, and else a dot."""

    def __init__(self, array, axes=""):
        self.array, self.axes = np.asarray(array), axes.ljust(np.ndim(array), ".")

    def port(self, name):
        sizes = [
            size if axis == "." else axis
            for size, axis in zip(self.array.shape, self.axes, strict=True)
        ]
        kind = helper.np_dtype_to_tensor_dtype(self.array.dtype)
        return helper.make_tensor_value_info(name, kind, sizes)


class Case:
    """Operands are constants unless they are Inputs, and None leaves one out."""

    def __init__(self, operator, *operands, outputs=1, answer=None, bound=1e-5, **attributes):
        self.operator, self.operands, self.attributes = operator, operands, attributes
        self.output_count, self.answer, self.bound = outputs, answer, bound
        names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        given = {name: x for name, x in zip(names, operands, strict=True) if name}
        ports = {name: x for name, x in given.items() if isinstance(x, Input)}
        self.inputs = {name: x.array for name, x in ports.items()}
        self.outputs = [f"y{i}" for i in range(outputs)]
        stored = {name: x for name, x in given.items() if name not in ports}
        self.model = model_of(f"() => ({', '.join(self.outputs)}) {{}}", OPSET, **stored)
        self.model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        self.model.graph.input.extend(x.port(name) for name, x in ports.items())
        domain = "com.microsoft" if operator.startswith("ms.") else ""
        kind = operator.removeprefix("ms.")
        self.model.graph.node.append(
            helper.make_node(kind, names, self.outputs, kind, domain=domain, **attributes)
        )

    def __str__(self):
        shapes = [x if x is None else np.shape(getattr(x, "array", x)) for x in self.operands]
        return f"{self.operator} {self.attributes} of {shapes}"

    @functools.cached_property
    def expected(self):
        """ONNX's own evaluator stands in where ONNX Runtime has no kernel."""
        if self.answer is not None:
            return dict(zip(self.outputs, self.answer, strict=True))
        try:
            session = peer_session(self.model)
        except onnxruntime_pybind11_state.NotImplemented:
            session = ReferenceEvaluator(self.model)
        return dict(zip(self.outputs, session.run(None, self.inputs), strict=True))


def faults(cases, target):
    for number, case in enumerate(cases):
        case.name = re.sub(r"\W", "_", f"{case.operator}{number}")
    model, inputs, _ = side_by_side(cases)
    for port in model.graph.input:
        for size in port.type.tensor_type.shape.dim:
            if size.dim_param:
                size.dim_param = f"{port.name.split('/')[0]}_{size.dim_param}"
    with Workspace() as work:
        outputs = work.run(model, inputs, "--target", target)
    found = []
    for case in cases:
        own = {name: outputs[f"{case.name}/{name}"] for name in case.outputs}
        for name in differing(own, case.expected, case.bound):
            error = relative_error(own[name], case.expected[name])
            found.append(
                f"{case}: {name} has the shape {own[name].shape} and the error {error:.1e}"
            )
    return found


def assert_right(cases, compiled=0):
    """All run on the reference, and so many, evenly spread from the first, are also compiled."""
    found = []
    for first in range(0, len(cases), MOST_IN_A_MODEL):
        found += faults(cases[first : first + MOST_IN_A_MODEL], "reference")
    if compiled:
        found += faults(cases[:: len(cases) // compiled][:compiled], "host")
    assert not found, "\n".join(["", *found])


def failure(case, target):
    """The message of a run that fails."""
    with Workspace() as work:
        flags = [*work.input_flags(case.inputs), "--output", "y0=y.npy", "--target", target]
        return work.convc("run", case.model, *flags, status=2)
