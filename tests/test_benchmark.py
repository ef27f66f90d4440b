"""The benchmark's own arithmetic: its reference, its reading of specs, and its figures."""

import itertools
import json
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.cpu import chart, tables
from benchmarks.cpu.layers import BenchError, Layer, find_spec, read_layers, suite
from benchmarks.cpu.results import LayerResult, Results, Timing
from benchmarks.cpu.workload import TOLERANCE, Workload


def convolve(work):
    """Pixel by pixel, scattering where the layer is transposed."""
    layer = work.layer
    output = np.zeros(layer.output) + work.bias
    coarse, fine = (layer.input, layer.output) if layer.transposed else (layer.output, layer.input)
    for y, x, i, j in itertools.product(*map(range, (*coarse[1:3], *layer.kernel))):
        row = y * layer.strides[0] + i * layer.dilations[0] - layer.pads[0]
        column = x * layer.strides[1] + j * layer.dilations[1] - layer.pads[1]
        if 0 <= row < fine[1] and 0 <= column < fine[2]:
            source, target = ((y, x), (row, column))[:: 1 if layer.transposed else -1]
            pixel = work.input[:, source[0], source[1]].reshape(-1, layer.groups, layer.weights[3])
            tap = work.weights[:, i, j].reshape(layer.groups, -1, layer.weights[3])
            sums = np.einsum("ngc,goc->ngo", pixel, tap)
            output[:, target[0], target[1]] += sums.reshape(len(pixel), -1)
    return output


def timing(seconds, right=True):
    return Timing(seconds, seconds, 3, 1e-7, right, "direct", [1, 8, 8, 4], 0)


def two_layers():
    first = {"convc": timing(1.0), "onednn": timing(4.0), "ncnn": timing(0.1, right=False)}
    second = {"convc": timing(2.0), "onednn": timing(3.0), "xnnpack": timing(1.0)}
    peers = dict.fromkeys(["onednn", "xnnpack", "ncnn"], "1")
    layers = [LayerResult("first", 3, 100, first), LayerResult("second", 1, 100, second)]
    setting = ("CPU", "avx512", "f32", "auto", 1, [], 100.0)
    return Results(*setting, peers, dict.fromkeys(peers, 1e-6), ["convc"], {"<net>": layers})


class BenchmarkTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "file.json"

    def test_the_check_accepts_only_the_right_answer(self):
        for op in ("conv", "conv_transpose"):
            layer = Layer("k", (2, 7, 9, 4), 6, (3, 2), op, (2, 3), (1, 2), (1, 0, 2, 1), groups=2)
            work = Workload(layer, "f32")
            self.assertLess(work.error(convolve(work)), 1e-6)
            unwritten = convolve(work)
            unwritten[1, 2, 1, 0] = np.nan
            self.assertGreater(work.error(unwritten), TOLERANCE["f32"])
            work.weights[0, 1, 1, 0] = 0
            self.assertGreater(work.error(convolve(work)), TOLERANCE["f32"])

    def test_every_shipped_spec_is_read(self):
        self.assertEqual(sum(len(read_layers(path)) for path in suite()), 165)
        self.assertEqual(len(read_layers(find_spec("unseen"))), 20)

    def test_short_forms_and_comments(self):
        entry = {"name": "k", "input": [1, 8, 8, 2], "out_channels": 4, "kernel": 3, "pads": [1, 0]}
        self.file.write_text("\ufeff// note\r\n" + json.dumps({"kernels": [entry]}), "utf-8")
        self.assertEqual(read_layers(self.file)[0].output, (1, 8, 6, 4))
        for key, value in (("activation", "relu"), ("pads", "same"), ("input", [1, 8])):
            self.file.write_text(json.dumps({"kernels": [entry | {key: value}]}))
            self.assertRaisesRegex(BenchError, key, read_layers, self.file)

    def test_totals_take_the_best_right_peer_on_each_layer(self):
        two_layers().save(self.file)
        results = Results.load(self.file)
        self.assertEqual(results.total("<net>", "convc"), 5.0)
        self.assertEqual(results.total("<net>", "best"), 13.0)
        self.assertIsNone(results.total("<net>", "xnnpack"))
        self.assertRegex(tables.losses(results), r"second .* XNNPACK \| +0\.50 \|$")
        self.assertNotIn("first", tables.losses(results))
        self.assertRegex(
            tables.layers_csv(results), r"^layer,.*\n<net>/first,.*\n.*second,.*,0\.50,"
        )
        words = list(ElementTree.fromstring(chart.svg([results])).itertext())
        self.assertIn("<net>", words)
        self.assertIn("2.60", words)
