"""RNN, GRU and LSTM with every input and attribute, against ONNX Runtime."""

import itertools
import unittest

import numpy as np
from peer_cases import Case, Input, assert_right, failure
from support import floats

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
FEATURES = 6


def cell(kind, direction="forward", has="", steps=5, batch=3, hidden=7, lengths=None, **attributes):
    """`has` may name biases, states, peepholes, and weights that come at run time."""
    ways, rows = DIRECTIONS[direction], GATES[kind] * hidden

    def weights(*shape):
        array = floats(ways, *shape, seed=len(shape)) / 2
        return Input(array) if "weights" in has else array

    def state(seed):
        return Input(floats(ways, batch, hidden, seed=seed), ".n") if "states" in has else None

    operands = [Input(floats(steps, batch, FEATURES), "tn"), weights(rows, FEATURES)]
    operands += [weights(rows, hidden), weights(2 * rows) if "biases" in has else None]
    operands += [None if lengths is None else Input(np.int32(lengths), "n"), state(1)]
    if kind == "LSTM":
        operands += [state(2), weights(3 * hidden) if "peepholes" in has else None]
    attributes |= {"direction": direction, "hidden_size": hidden}
    return Case(kind, *operands, outputs=3 if kind == "LSTM" else 2, **attributes)


def batch_first(case):
    """ONNX Runtime lacks this layout, so the answer is that for the other one, transposed."""
    operands = [
        Input(x.array.swapaxes(0, 1), x.axes[1::-1]) if i in (0, 5, 6) and x else x
        for i, x in enumerate(case.operands)
    ]
    every, *last = case.expected.values()
    answer = [every.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    return Case(
        case.operator, *operands, outputs=len(answer), answer=answer, layout=1, **case.attributes
    )


def quantized_lstm(dtype, per_column, **options):
    case = cell("LSTM", **options)
    signal, *matrices = case.operands[:3]
    weights, scalings = [], []
    for matrix in matrices:
        shape = matrix.shape[: 1 + per_column]
        scale = (1 + np.abs(floats(*shape))) / 64
        zero = 120 if dtype == np.uint8 else 0
        weights.append((np.clip(matrix.swapaxes(1, 2) * 32, -60, 60) + zero).astype(dtype))
        scalings += [scale, np.full(shape, zero, dtype)]
    operands = [signal, *weights, *case.operands[3:], *scalings]
    # With lengths, ONNX Runtime takes the bytes' range from other rows, so the rounding differs.
    bound = 1e-5 if options["lengths"] is None else 1 / 255
    return Case("ms.DynamicQuantizeLSTM", *operands, outputs=3, bound=bound, **case.attributes)


class Recurrent(unittest.TestCase):
    def test_directions_lengths_and_states(self):
        cases = [
            cell(kind, direction, has, lengths=lengths)
            for kind, direction in itertools.product(GATES, DIRECTIONS)
            for has in ("", "biases states peepholes", "biases weights")
            for lengths in (None, [5, 1, 3], [2, 0, 4])
        ]
        assert_right(cases[::-1], compiled=1)

    def test_clipping_and_the_kinds_of_gates(self):
        everything = {"has": "biases states peepholes", "clip": 0.7}
        cases = [
            cell(kind, direction, **options, **attributes)
            for kind, attributes in (
                ("LSTM", {"input_forget": 1}),
                ("LSTM", {}),
                ("GRU", {"linear_before_reset": 1}),
                ("GRU", {}),
                ("RNN", {}),
            )
            for direction in ("forward", "bidirectional")
            for options in (everything, {}, {"clip": 0.3, "lengths": [4, 5, 2]})
        ]
        assert_right(cases, compiled=1)

    def test_activations_and_their_parameters(self):
        parameters = {"Affine": 2, "Elu": 1, "HardSigmoid": 2, "LeakyRelu": 1, "Relu": 0}
        parameters |= {"ScaledTanh": 2, "Sigmoid": 0, "Softplus": 0, "Softsign": 0, "Tanh": 0}
        parameters |= {"ThresholdedRelu": 1}
        cases = []
        for kind, first in itertools.product(GATES, range(len(parameters))):
            names = (list(parameters) * 2)[first : first + 2 * FUNCTIONS[kind]]
            lists = {
                f"activation_{side}": [
                    0.2 + i / 8 for i, n in enumerate(names) if parameters[n] > k
                ]
                for k, side in enumerate(("alpha", "beta"))
            }
            lists = {name: values for name, values in lists.items() if values}
            cases.append(cell(kind, "bidirectional", "biases", 2, activations=names, **lists))
        assert_right(cases)

    def test_the_batch_may_come_first(self):
        cases = [
            batch_first(cell(kind, direction, "biases states peepholes", lengths=lengths))
            for kind, direction in itertools.product(GATES, DIRECTIONS)
            for lengths in (None, [5, 1, 3])
        ]
        assert_right(cases)

    def test_small_and_large_sizes(self):
        sizes = ((40, 1, 64), (1, 1, 1), (3, 17, 33), (2, 2, 300))
        cases = [
            cell(kind, "forward", "biases states", *each, bound=1e-4)
            for kind in ("LSTM", "GRU")
            for each in sizes
        ]
        assert_right(cases, compiled=1)

    def test_quantized_weights(self):
        cases = [
            quantized_lstm(dtype, per_column, direction=direction, has=has, lengths=lengths)
            for dtype, per_column in itertools.product((np.int8, np.uint8), (True, False))
            for direction in DIRECTIONS
            for has, lengths in (("biases states peepholes", None), ("", None), ("", [5, 1, 3]))
        ]
        assert_right(cases)

    def test_a_length_beyond_the_sequence_fails_the_run(self):
        for lengths, target in (([5, 6, 1], "host"), ([5, -1, 1], "reference")):
            with self.subTest(target):
                self.assertIn('"RNN"', failure(cell("RNN", lengths=lengths), target))
