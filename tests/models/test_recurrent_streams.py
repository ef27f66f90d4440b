"""A stream carries the states of cells, scans and cumulative sums from one push to the next."""

import os
import unittest

import numpy as np
from support import ROOT, Workspace, floats, model_of, peer_outputs, relative_error
from test_streams import Chain

SEEDS = range(
    int(os.environ.get("CONVC_TEST_SEED", "0")), int(os.environ.get("CONVC_TEST_END", "4"))
)
GATES = {"GRU": 3, "LSTM": 4, "RNN": 1}


class RecurrentChain(Chain):
    """A random model with states along time, between the views that PyTorch's exporter writes."""

    def __init__(self, seed):
        self.seed = seed
        super().__init__(seed)

    def stages(self):
        pick = self.random.choice
        stages = [lambda: self.along_time(list(GATES)[self.seed % 3])]
        stages += [pick([self.along_time, self.cumulative, self.cumulative, self.scan])]
        stages += [self.layer, pick([self.layer, self.grow, self.residual, self.pool, self.pad])]
        stages += [self.along_frequency] * (self.has_frequency and self.shape[0] == 1)
        self.random.shuffle(stages)
        return stages

    def constant(self, array):
        name = f"c{len(self.graph.constants)}"
        self.graph.constants[name] = array
        return name

    def weights(self, *shape):
        return self.constant(floats(*shape, seed=len(self.graph.constants)) * shape[-1] ** -0.5)

    def reshape(self, *sizes):
        self.add(f"Reshape({self.last}, {self.constant(np.int64(sizes))})")

    def transpose(self, *order):
        self.add(f"Transpose<perm={list(order)}>({self.last})")

    def cell(self, op, direction="forward", batch=None):
        """From [steps, batch, channels] to the same, with other channels."""
        hidden, ways = self.random.choice([1, 5, 16]), 1 + (direction == "bidirectional")
        rows = GATES[op] * hidden
        inputs = [self.last, self.weights(ways, rows, self.channels)]
        inputs += [self.weights(ways, rows, hidden), self.weights(ways, 2 * rows)]
        if batch and self.random.random() < 0.5:
            inputs += [
                '""',
                *(self.weights(ways, batch, hidden) for _ in range(1 + (op == "LSTM"))),
            ]
        options = f", linear_before_reset={self.random.randint(0, 1)}" * (op == "GRU")
        self.add(
            f'{op}<hidden_size={hidden}, direction="{direction}"{options}>({", ".join(inputs)})'
        )
        if ways == 1:
            self.add(f"Squeeze({self.last}, {self.constant(np.int64([1]))})")
        else:
            self.transpose(0, 2, 1, 3)
            self.reshape(0, 0, -1)
        self.channels = ways * hidden

    def along_time(self, op=None):
        op, items = op or self.random.choice(list(GATES)), self.shape[0]
        if not self.has_frequency:
            self.transpose(2, 0, 1)
            self.cell(op, batch=items)
            self.transpose(1, 2, 0)
            return
        bins = self.shape[2]
        self.transpose(0, 2, 3, 1)
        self.reshape(items * bins, -1, self.channels)
        self.transpose(1, 0, 2)
        self.cell(op, batch=items * bins)
        self.transpose(1, 0, 2)
        self.reshape(items, bins, -1, self.channels)
        self.transpose(0, 3, 1, 2)

    def along_frequency(self):
        bins = self.shape[2]
        self.transpose(0, 3, 2, 1)
        self.reshape(-1, bins, self.channels)
        self.transpose(1, 0, 2)
        self.cell(self.random.choice(list(GATES)), "bidirectional")
        self.transpose(1, 0, 2)
        self.reshape(1, -1, bins, self.channels)
        self.transpose(0, 3, 2, 1)

    def cumulative(self):
        """Takes away the mean so far."""
        signal, time = self.last, self.constant(np.int64(-1))
        self.add(f"CumSum<exclusive={self.random.randint(0, 1)}>({signal}, {time})")
        sums = self.last
        self.add(f"Shape<start=-1>({signal})")
        self.add(f"ConstantOfShape<value=float[1] {{1}}>({self.last})")
        self.add(f"CumSum({self.last}, {time})")
        self.add(f"Div({sums}, {self.last})")
        self.add(f"Sub({signal}, {self.last})")

    def scan(self):
        """A running average."""
        first = self.weights(self.shape[0], self.channels, *self.shape[2:])
        name, time = f"s{len(self.graph.lines)}", len(self.shape)
        self.graph.lines.append(
            f"""{name}_last, {name} = Scan<num_scan_inputs=1, scan_input_axes=[{time}],
                scan_output_axes=[{time}], body=average (held, row) => (next, shown) {{
                    next = Mean(held, held, row) shown = Tanh(next) }}>({first}, {self.last})"""
        )
        self.last = name


def cell_between_transposes(op, direction="forward"):
    text = f"""(float[1,3,T] x) => (y) {{ steps = Transpose<perm=[2,0,1]>(x)
        h = {op}<hidden_size=4, direction="{direction}">(steps, w, r)
        y = Transpose<perm=[2,1,3,0]>(h) }}"""
    ways, rows = 1 + (direction == "bidirectional"), 4 * GATES[op]
    return model_of(text, w=floats(ways, rows, 3), r=floats(ways, rows, 4))


class RecurrentStreams(unittest.TestCase):
    def compare_pushes(self, model, x, seed, *flags):
        (expected,) = peer_outputs(model, {"x": x}).values()
        with Workspace() as work:
            work.convc("compile", model, "--stream", "--target", "host", *flags, "-o", ".")
            app = ROOT / "tests/models/pushes_app.c"
            work.call("cc", "-I.", app, "libmodel.a", "-lm", "-o", "app")
            x.tofile(work.path / "signal.bin")
            work.call("./app", seed, x.shape[-1])
            results = np.fromfile(work.path / "results.bin", np.float32)
        for number, result in enumerate(results.reshape(4, *expected.shape)):
            self.assertLessEqual(relative_error(result, expected), 1e-4, f"result {number}")

    def test_random_models_in_random_pushes(self):
        for seed in SEEDS:
            chain = RecurrentChain(seed)
            typical = ",".join(map(str, (*chain.shape, chain.random.choice([8, 13, 32]))))
            with self.subTest(seed=seed):
                x = chain.inputs(900 + seed)["x"]
                self.compare_pushes(chain.model(), x, seed, "--typical", typical)

    def test_a_cumulative_norm_that_counts_with_a_range(self):
        text = """(float[1,3,T] x) => (y) { a = Conv<strides=[2]>(x, w)
            sizes = Shape(a) steps = Gather(sizes, time) end = Add(steps, one)
            places = Range(one, end, one) counts = Cast<to=1>(places) share = Reciprocal(counts)
            sums = CumSum(a, time) mean = Div(sums, counts) b = Sub(a, mean)
            squares = Mul(b, b) energy = CumSum(squares, time) variance = Mul(energy, share)
            c = Conv<pads=[1,1]>(variance, w) y = Add(c, share) }"""
        model = model_of(text, w=floats(3, 3, 3), time=np.int64(2), one=np.int64(1))
        self.compare_pushes(model, floats(1, 3, 6001), 1)

    def test_what_needs_the_end_of_the_signal_is_named(self):
        last_state = """(float[1,3,T] x) => (y) { steps = Transpose<perm=[2,0,1]>(x)
            all, h = RNN<hidden_size=3>(steps, w, w) y = Sub(steps, h) }"""
        over_length = """(float[1,3,T] x) => (y) { steps = Shape<start=2>(x)
            count = Cast<to=1>(steps) share = Reciprocal(count) y = Mul(x, share) }"""
        with Workspace() as work:
            message = work.refusal(model_of(last_state, w=floats(1, 3, 3)), "--stream")
            self.assertRegex(message, r'node "\w+" needs the whole of that axis')
            message = work.refusal(model_of(over_length), "--stream")
            self.assertRegex(message, r'node "\w+" depends on the length')

    def test_time_as_the_first_axis_is_refused(self):
        text = "(float[T,1,3] x) => (y) { y = RNN<hidden_size=3>(x, w, w) }"
        with Workspace() as work:
            message = work.refusal(model_of(text, w=floats(1, 3, 3)), "--stream")
        self.assertIn("time must be the last axis", message)

    def test_a_backward_pass_along_time_is_named(self):
        text = "(float[1,3,T] x) => (y) { y = CumSum<reverse=1>(x, time) }"
        cases = [("y", model_of(text, time=np.int64(2)))]
        cases += [("h", cell_between_transposes("GRU", "reverse"))]
        cases += [("h", cell_between_transposes("LSTM", "bidirectional"))]
        with Workspace() as work:
            for node, model in cases:
                self.assertRegex(work.refusal(model, "--stream"), f'node "{node}".* runs backwards')


if __name__ == "__main__":
    unittest.main()
