"""Every operator on the edge values of its types: as inputs, as constants and as sizes.

The reference and folding take every case. Compiling takes longer, so the default tests compile a
share of them for this CPU, and test_other_targets.py all for every target.
"""

import random
import re
import unittest

import numpy as np
from edge_cases import ELSEWHERE, OF_ELEMENTS, OF_IMAGES, all_cases, edge_values
from onnx import defs, helper
from support import Workspace, model_of, side_by_side
from test_onnx_cases import documented_operators

# An empty array can have any other size, and these factors take those to the ends of int64.
SIZES = [0, 1, 90, 2**24 + 1, 2**31 - 1, 2**31 - 1, 2**24 + 1, 2**30]
FACTORS = np.array([1, -1, 1, 1, 1, -65599, 2**29 + 1, 2**33])


class Trial:
    """One way to give a case its values."""

    def __init__(self, case, form, length=None):
        self.case, self.form = case, form
        values = {name: array[:length] for name, array in case.inputs.items()}
        self.inputs, constants, before = values, {}, ""
        chance = random.Random(f"{case} {form}")
        if form == "constant":
            self.inputs, constants = {}, values
        elif form == "one constant":
            self.inputs = {"a": edge_values(case.dtype)}
            constants = {"b": chance.choice(edge_values(case.dtype))}
            values = self.inputs | constants
        elif form == "size":
            self.inputs = {f"e{i}": np.zeros((size, 0), "u1") for i, size in enumerate(SIZES)}
            before = " ".join(f"n{name} = Shape<end=1>({name})" for name in self.inputs)
            before += f" sizes = Concat<axis=0>({', '.join('n' + name for name in self.inputs)})"
            to = helper.np_dtype_to_tensor_dtype(case.dtype)
            before += f" wide = Mul(sizes, factors) a = Cast<to={to}>(wide)"
            others = np.array(chance.choices(edge_values(case.dtype), k=len(SIZES)))
            constants = {"b": others} if "b" in values else {}
            with np.errstate(all="ignore"):
                values = {"a": (np.array(SIZES) * FACTORS).astype(case.dtype)} | constants
            constants |= {"factors": FACTORS}
        like = case.constants.get("like", np.int8(0)).dtype
        self.name = re.sub(r"\W+", "_", f"{case} {like} {form}")
        self.model = case.model(self.inputs, form in ("open", "size"), constants, before)
        self.expected = {"y": case.expected(values)}
        self.values = values

    def fault(self, actual):
        expected = self.expected["y"]
        if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
            return (
                f"{self.name}: {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
            )
        with np.errstate(all="ignore"):
            is_right = (actual == expected) | (actual != actual) & (expected != expected)
            if expected.dtype.kind == "f" and not self.case.operator.startswith("Cast"):
                is_right |= self.is_near(actual.astype("f8"), expected.astype("f8"))
            elif self.case.operator.startswith("QLinear"):
                is_right |= np.abs(actual.astype(int) - expected) <= 1  # scales round otherwise
        if np.all(is_right):
            return None
        place = tuple(np.argwhere(~np.atleast_1d(is_right))[0])[: expected.ndim]
        given = [x[place[0]] if np.ndim(x) and place else x for x in self.values.values()]
        given = [x[1, 2, 3] if np.ndim(x) == 3 else x for x in given]
        return f"{self.name}: {actual[place]} and not {expected[place]}, for {given}"

    def is_near(self, actual, expected):
        tolerance = {2: 1e-3, 4: 1e-5, 8: 1e-6}[self.expected["y"].itemsize]
        scale = np.maximum(np.abs(expected), 0.1)
        if self.case.call in OF_IMAGES and expected.size:
            # A sum's error follows its largest term.
            largest = np.nan_to_num(scale, posinf=0).reshape(len(scale), -1).max(1)
            scale = largest.reshape(-1, *[1] * (scale.ndim - 1))
        return np.isfinite(expected) & (np.abs(actual - expected) <= tolerance * scale)


def trials(form, length=None):
    takes_form = {
        "one constant": lambda case: "b" in case.inputs,
        "size": lambda case: case.call in OF_ELEMENTS or case.operator.startswith("Cast"),
    }.get(form, lambda case: True)
    return [Trial(case, form, length) for case in all_cases() if takes_form(case)]


def faults(some, target, *flags):
    model, inputs, _ = side_by_side(some)
    with Workspace() as work:
        outputs = work.run(model, inputs, "--target", target, *flags)
    return [fault for trial in some if (fault := trial.fault(outputs[f"{trial.name}/y"]))]


def compiled_faults(target, first, parts):
    """Of one in so many trials. The code for open sizes runs at all of them, at 1 and at 0."""

    def share(some):
        return random.Random(0).sample(some, len(some))[first % parts :: parts]

    opened = share(trials("open"))
    typical = [
        f"--typical={trial.name}/{name}={','.join(map(str, array.shape))}"
        for trial in opened
        for name, array in trial.inputs.items()
    ]
    found = faults(share(trials("fixed") + trials("one constant") + trials("size")), target)
    for length in (None, 1, 0):
        found += faults([Trial(trial.case, "open", length) for trial in opened], target, *typical)
    return found


def assert_none(found):
    assert not found, "\n".join(["", *found])


class EdgeValues(unittest.TestCase):
    def test_no_operator_is_left_out(self):
        covered = {case.operator for case in all_cases()} | ELSEWHERE
        self.assertEqual(set(filter(defs.has, covered)), documented_operators())

    def test_the_reference_and_folding(self):
        forms = [("fixed", None), ("fixed", 0), ("open", 1), ("open", 0), ("constant", None)]
        for form, length in [*forms, ("one constant", None), ("size", None)]:
            with self.subTest(form, length=length):
                assert_none(faults(trials(form, length), "reference"))

    def test_a_share_of_them_compiled(self):
        assert_none(compiled_faults("host", 0, 20))

    def test_rounding_keeps_large_values_and_the_sign_of_zero(self):
        inputs = {"a": edge_values(np.dtype("f4")), "b": edge_values(np.dtype("f8"))}
        rules = {"Round": np.rint, "Floor": np.floor, "Ceil": np.ceil}
        expected = {f"{op}_{x}": rule(inputs[x]) for op, rule in rules.items() for x in inputs}
        nodes = " ".join(f"{op}_{x} = {op}({x})" for op in rules for x in inputs)
        given = f"float[{len(inputs['a'])}] a, double[{len(inputs['b'])}] b"
        model = model_of(f"({given}) => ({', '.join(expected)}) {{ {nodes} }}")
        for target in ("host", "cpp"):
            with self.subTest(target), Workspace() as work:
                for name, actual in work.run(model, inputs, "--target", target).items():
                    self.assertEqual(str(actual.tolist()), str(expected[name].tolist()), name)

    def test_webassembly_shifts_narrowed_integers(self):
        shifts = [trial for trial in trials("size") if trial.case.operator == "BitShift"]
        narrow = [trial for trial in shifts if trial.case.dtype.itemsize < 4]
        assert_none(faults(narrow, "wasm"))

    def test_arm_interleaves_odd_counts_of_wide_elements(self):
        for name, dtype in (("double", "f8"), ("int64", "i8")):
            x = np.arange(6, dtype=dtype).reshape(3, 2)
            model = model_of(f"({name}[3,2] x) => (y) {{ y = Add(x, x) }}")
            with self.subTest(name), Workspace() as work:
                np.testing.assert_array_equal(
                    work.run(model, {"x": x}, "--target", "arm")["y"], 2 * x
                )
