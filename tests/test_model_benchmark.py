"""The whole-model benchmark's own arithmetic: its errors, its arguments and its figures."""

import math
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.cpu.layers import BenchError
from benchmarks.models import chart, tables
from benchmarks.models.results import Compilation, Footprint, ModelResult, Results, Timing
from benchmarks.models.selection import split_shapes
from benchmarks.models.timing import LEAST_TURNS, take_turns
from benchmarks.models.workload import output_error, worst_error


def model(name, **seconds):
    timings = [
        Timing(runtime, threads, time, time, 5, 1e-6)
        for runtime, times in seconds.items()
        for threads, time in enumerate(times, 1)
    ]
    return ModelResult(name, 1000, {"x": [1, 3]}, timings)


def three_models():
    first = model("first", convc=(2, 1), onnxruntime=(4, 3), openvino=(6, 2), ncnn=(1, 1))
    first.compilation = Compilation(10, 1, 1500)
    first.footprints["convc"] = Footprint(0.01, 5_000_000)
    second = model("a<b", convc=(1, 1), openvino=(8, 8))
    refused = model("refused", onnxruntime=(1, 1))
    refused.failures["convc"] = "no such operator"
    peers = dict.fromkeys(("onnxruntime", "openvino", "ncnn"), "1.0")
    return Results("a CPU", [], [1, 2], peers, [first, second, refused])


class Errors(unittest.TestCase):
    def test_error_is_relative_to_the_norm(self):
        self.assertAlmostEqual(output_error(np.array([3.0, 4.5]), np.array([3.0, 4.0])), 0.1)

    def test_outputs_near_zero_are_measured_against_a_floor(self):
        self.assertAlmostEqual(output_error(np.full(100, 1e-4), np.zeros(100)), 0.01)

    def test_nan_and_wrong_shapes_and_counts_never_pass(self):
        ones = np.ones(2)
        for actual in ([ones, np.array([1, np.nan])], [ones, np.ones((1, 2))], [ones]):
            self.assertEqual(worst_error(actual, [ones, ones]), math.inf)


class Arguments(unittest.TestCase):
    def test_shapes_follow_the_path(self):
        self.assertEqual(split_shapes("m.onnx"), (Path("m.onnx"), ()))
        self.assertEqual(split_shapes("a:1/m.onnx:1,30:4"), (Path("a:1/m.onnx"), ((1, 30), (4,))))


class Figures(unittest.TestCase):
    def test_runtimes_take_turns(self):
        turns = []

        def note(name):
            return lambda: turns[-1:] == [name] or turns.append(name)

        take_turns({"a": note("a"), "b": note("b")}, 0)
        self.assertEqual(turns, ["a", "b"] * LEAST_TURNS)

    def test_speedup_is_over_the_faster_rival_at_each_thread_count(self):
        first, second, refused = three_models().models
        self.assertEqual([first.speedup(1), first.speedup(2), second.speedup(1)], [2, 2, 8])
        self.assertIsNone(refused.speedup(1))
        self.assertEqual(first.scaling("openvino", 2), 3)

    def test_tables_give_the_mean_and_name_what_it_leaves_out(self):
        text = tables.markdown(three_models())
        self.assertRegex(text, r"Geometric mean[ |]+4\.00 \| +0\.50")
        self.assertIn("convc on refused: no such operator", text)

    def test_chart_is_well_formed(self):
        words = {element.text for element in ElementTree.fromstring(chart.svg(three_models()))}
        self.assertLessEqual({"a<b", "8.00", "4.00"}, words)

    def test_results_survive_their_file_and_other_files_are_refused(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "results.json"
            three_models().save(path)
            self.assertEqual(Results.load(path), three_models())
            path.write_text('{"format": 1}')
            self.assertRaises(BenchError, Results.load, path)
