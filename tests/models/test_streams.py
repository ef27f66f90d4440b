"""Streams give the whole call's result, however their input is cut."""

import os
import random
import unittest

import numpy as np
from support import ROOT, Workspace, floats, model_of, relative_error
from test_quantized import U8, Graph, some_bytes

SEEDS = range(
    int(os.environ.get("CONVC_TEST_SEED", "1")), int(os.environ.get("CONVC_TEST_END", "5"))
)


class Chain:
    """A random model that is local along its last axis, in F32 or in 8 bits."""

    def __init__(self, seed, in_bytes=False):
        self.random, self.graph, self.in_bytes = random.Random(seed), Graph(), in_bytes
        self.has_frequency = seed % 4 == 3
        self.last, self.channels = "x", self.random.choice([1, 3, 16])
        self.shape = (self.random.choice([1, 2]), self.channels, *[5] * self.has_frequency)
        if in_bytes:
            self.graph.dequantize("x", 0.0211, U8(120))
        for stage in self.stages():
            stage()

    def stages(self):
        kinds = [self.layer, self.layer, self.grow, self.residual, self.pool, self.pad]
        return (self.random.choice(kinds) for _ in range(5))

    def model(self):
        suffix, kind = ("_q", "uint8") if self.in_bytes else ("", "float")
        sizes = ",".join(map(str, self.shape))
        return self.graph.model(f"({kind}[{sizes},T] x{suffix}) => ({self.last}{suffix})")

    def inputs(self, length):
        if self.in_bytes:
            return {"x_q": some_bytes(U8, *self.shape, length)}
        return {"x": floats(*self.shape, length)}

    def add(self, expression):
        self.last = f"t{len(self.graph.lines)}"
        if self.in_bytes:
            self.graph.add(self.last, expression, 0.0293, U8(110))
        else:
            self.graph.lines.append(f"{self.last} = {expression}")

    def axes(self, time, frequency=1):
        return [*[frequency] * self.has_frequency, time]

    def operands(self, shape, axis=0):
        name = f"w{len(self.graph.lines)}"
        if self.in_bytes:
            return self.graph.weights(name, self.last, shape, axis)
        self.graph.constants[name] = floats(*shape) / np.float32(
            np.sqrt(np.prod(shape) / shape[axis])
        )
        return f"{self.last}, {name}"

    def layer(self, keeps_shape=False):
        pick = self.random.choice
        taps, dilation = pick([1, 2, 3, 7]), pick([1, 1, 3])
        reach = (taps - 1) * dilation
        before = pick([reach, reach // 2, 0])
        after = reach - before if keeps_shape else pick([reach - before, 0])
        groups = pick([1, 1, self.channels])
        outputs = self.channels if keeps_shape or groups > 1 else pick([1, 8, 32])
        operands = self.operands((outputs, self.channels // groups, *self.axes(taps, 3)))
        self.add(
            f"Conv<group={groups}, strides={self.axes(1 if keeps_shape else pick([1, 1, 2]))}, "
            f"dilations={self.axes(dilation)}, "
            f"pads={self.axes(before) + self.axes(after)}>({operands})"
        )
        self.channels = outputs

    def grow(self):
        stride, taps, crop = self.random.choice([(2, 4, 1), (3, 3, 0), (2, 5, 0), (4, 8, 2)])
        operands = self.operands((self.channels, 8, *self.axes(taps)), axis=1)
        self.add(
            f"ConvTranspose<strides={self.axes(stride)}, pads={self.axes(crop, 0) * 2}>({operands})"
        )
        self.channels = 8

    def residual(self):
        skipped = self.last
        self.add(f"LeakyRelu({skipped})")
        self.layer(keeps_shape=True)
        if self.random.random() < 0.7:
            self.add(f"Add({self.last}, {skipped})")
        else:
            self.add(f"Concat<axis=1>({self.last}, {skipped})")
            self.channels *= 2

    def pool(self):
        kind, stride = self.random.choice(["Max", "Average"]), self.random.choice([1, 2])
        self.add(
            f"{kind}Pool<kernel_shape={self.axes(3)}, strides={self.axes(stride)}, "
            f"pads={self.axes(1, 0) * 2}>({self.last})"
        )

    def pad(self):
        name = f"pads{len(self.graph.lines)}"
        self.graph.constants[name] = np.array([0, 0, *self.axes(3, 0), 0, 0, *self.axes(2, 0)])
        mode = self.random.choice(["constant", "reflect", "edge"])
        self.add(f'Pad<mode="{mode}">({self.last}, {name})')


class Streams(unittest.TestCase):
    def compare_chunks(self, chain, seed):
        model, inputs = chain.model(), chain.inputs(300 + seed)
        name, array = next(iter(inputs.items()))
        planned = ("--stream", "--typical", f"{name}={','.join(map(str, array.shape[:-1]))},8")
        with Workspace() as work:
            (whole,) = work.run(
                model, inputs, *([] if chain.in_bytes else ["--target", "reference"])
            ).values()
            for chunk in (1, 7, 64):
                (joined,) = work.run(model, inputs, *planned, "--chunk", chunk).values()
                self.assertLessEqual(
                    relative_error(joined, whole), 0 if chain.in_bytes else 1e-4, chunk
                )

    def test_random_models(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                self.compare_chunks(Chain(seed), seed)

    def test_random_models_in_8_bits_give_the_same_bytes(self):
        for seed in SEEDS[::2]:
            with self.subTest(seed=seed):
                self.compare_chunks(Chain(seed + 100, in_bytes=True), seed)

    def test_verify_checks_each_step(self):
        chain = Chain(2)
        with Workspace() as work:
            report = work.verify(chain.model(), chain.inputs(200), "--stream", "--chunk", 5)
        self.assertIn("also passed in chunks", report)

    def test_a_model_that_is_not_local_is_refused(self):
        text = "(float[1,2,T] x) => (y) { mean = GlobalAveragePool(x) y = Sub(x, mean) }"
        with Workspace() as work:
            self.assertRegex(work.refusal(model_of(text), "--stream"), 'not local.*node "mean"')

    def test_an_app(self):
        text = "(float[1,1,100] x) => (y) { a = Conv<pads=[1,1]>(x, w) y = Conv<pads=[1,1]>(a, w) }"
        with Workspace() as work:
            work.convc(
                "compile", model_of(text, w=np.ones((1, 1, 3), np.float32)), "--stream", "-o", "."
            )
            self.assertIn(
                "field is 5 steps of input, and its delay is 2", (work.path / "model.h").read_text()
            )
            work.call(
                "cc", "-I.", ROOT / "tests/models/stream_app.c", "libmodel.a", "-lm", "-o", "app"
            )
            lines = work.call("./app").splitlines()
        expected = [
            "unset: 10 model: the state is not this model's; fill it with model_reset",
            "random pushes: 100000 of 100000 steps right, none late",
            'no room: 6 model: output "y" has room for 2 steps, but 3 are ready',
            "from a copy: 9 9 9",
            "denormals: 0 inside, kept outside",
        ]
        self.assertEqual(lines, expected)


if __name__ == "__main__":
    unittest.main()
