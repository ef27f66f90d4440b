"""The benchmark's own arithmetic: its checks, its arguments, its contest and its figures."""

import io
import itertools
import json
import math
import tempfile
import unittest
from contextlib import redirect_stderr
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from benchmarks.command import BenchError
from benchmarks.contest import chart, tables
from benchmarks.contest.contest import Contest
from benchmarks.contest.results import BEST, Entry, Results, Timing, load, report_faults, save
from benchmarks.contest.timing import MODELS, Call, Pace, interleave
from benchmarks.contest.workload import Workload, distance
from benchmarks.layers.spec import SUITE, Layer, find_spec, read_layers
from benchmarks.layers.workload import TOLERANCE, LayerWork
from benchmarks.models.selection import split_shapes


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
    return output.transpose(0, 3, 1, 2)


def timing(seconds, right=True):
    return Timing(seconds, [seconds] * 3, 1e-7, right, "direct", [1, 8, 8, 4], 0)


def results_of(peers, networks, whole=True, threads=1):
    rivals = [name for name in peers if not whole or name != "ncnn"]
    results = Results("a CPU", "f32", whole, ["convc"], dict.fromkeys(peers, "1"), rivals, threads)
    return replace(results, networks=networks)


def two_layers():
    first = {"convc": timing(1.0), "oneDNN": timing(4.0), "ncnn": timing(0.1, right=False)}
    second = {"convc": timing(2.0), "oneDNN": timing(3.0), "XNNPACK": timing(1.0)}
    layers = [Entry("first", 3, 100, first), Entry("second", 1, 100, second)]
    return results_of(["oneDNN", "XNNPACK", "ncnn"], {"<net>": layers}, whole=False)


def three_models():
    """On one thread and on two."""
    seconds = {
        "first": {"convc": (2, 1), "ORT": (4, 3), "OpenVINO": (6, 2), "ncnn": (1, 1)},
        "a<b": {"convc": (1, 1), "OpenVINO": (8, 8)},
        "refused": {"ORT": (1, 1)},
    }
    runs = []
    for index in range(2):
        models = {
            name: [Entry(name, timings={n: timing(float(x[index])) for n, x in times.items()})]
            for name, times in seconds.items()
        }
        models["first"][0].figures["Launches"] = {"convc": 57}
        models["refused"][0].failures["convc"] = "no such operator"
        runs.append(results_of(["ORT", "OpenVINO", "ncnn"], models, threads=index + 1))
    return runs


def fake_call(variant, seconds, answers):
    """Takes `seconds` by its own clock, and gives the answers in turn, then the last for ever."""
    elapsed, left = [0.0], list(answers)

    def repeat(count):
        elapsed[0] += count * seconds

    def outputs():
        return [np.array([left.pop(0) if len(left) > 1 else left[0]])]

    return Call(repeat, outputs, variant, clock=lambda: elapsed[0])


def hold(entrants, quantized=False):
    work, results = Workload("k", 1e-3), results_of(["peer", "other"], {})
    work.expected, work.quantized = [np.ones(1)], quantized
    Contest(results, work, Pace(0, 3)).run("k", entrants)
    with redirect_stderr(io.StringIO()):
        return results, results.networks["k"][0], report_faults([results])


class BenchmarkTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "file.json"

    def test_the_check_accepts_only_the_right_answer(self):
        for op in ("conv", "conv_transpose"):
            layer = Layer("k", (2, 7, 9, 4), 6, (3, 2), op, (2, 3), (1, 2), (1, 0, 2, 1), groups=2)
            work = LayerWork(layer, "f32")
            self.assertLess(work.error([convolve(work)]), 1e-6)
            unwritten = convolve(work)
            unwritten[1, 0, 2, 1] = np.nan
            self.assertGreater(work.error([unwritten]), TOLERANCE["f32"])
            work.weights[0, 1, 1, 0] = 0
            self.assertGreater(work.error([convolve(work)]), TOLERANCE["f32"])

    def test_every_shipped_spec_is_read(self):
        self.assertEqual(sum(len(read_layers(path)) for path in SUITE), 165)
        self.assertEqual(len(read_layers(find_spec("unseen"))), 20)

    def test_short_forms_and_comments(self):
        entry = {"name": "k", "input": [1, 8, 8, 2], "out_channels": 4, "kernel": 3, "pads": [1, 0]}
        self.file.write_text("\ufeff// note\r\n" + json.dumps({"kernels": [entry]}), "utf-8")
        self.assertEqual(read_layers(self.file)[0].output, (1, 8, 6, 4))
        for key, value in (("activation", "relu"), ("pads", "same"), ("input", [1, 8])):
            self.file.write_text(json.dumps({"kernels": [entry | {key: value}]}))
            self.assertRaisesRegex(BenchError, key, read_layers, self.file)

    def test_shapes_follow_the_path(self):
        self.assertEqual(split_shapes("m.onnx"), (Path("m.onnx"), ()))
        self.assertEqual(split_shapes("a:1/m.onnx:1,30:4"), (Path("a:1/m.onnx"), ((1, 30), (4,))))

    def test_error_is_relative_to_the_norm_or_to_a_floor(self):
        self.assertAlmostEqual(distance(np.array([3.0, 4.5]), np.array([3.0, 4.0])), 0.1)
        self.assertAlmostEqual(distance(np.full(100, 1e-4), np.zeros(100), floor=0.01), 0.01)

    def test_nan_and_wrong_shapes_and_counts_never_pass(self):
        ones, work = np.ones(2), Workload("k", 1)
        work.expected = [ones, ones]
        for actual in ([ones, np.array([1, np.nan])], [ones, np.ones((1, 2))], [ones]):
            self.assertEqual(work.error(actual), math.inf)

    def test_libraries_take_turns(self):
        turns = []

        def note(name):
            return Call(lambda _: turns[-1:] == [name] or turns.append(name), estimate=1)

        interleave({"a": note("a"), "b": note("b")}, replace(MODELS, seconds=0))
        self.assertEqual(turns, ["a", "b"] * MODELS.least_rounds)

    def test_the_fastest_right_variant_is_timed_and_a_peer_may_decline(self):
        variants = [
            fake_call("slow", 3, [1]),
            fake_call("wrong", 1, [2]),
            fake_call("best", 2, [1]),
        ]
        _, entry, status = hold({"convc": [fake_call("", 1, [1])], "peer": variants, "other": []})
        self.assertEqual(
            (entry.timings["peer"].variant, entry.timings["peer"].seconds), ("best", 2)
        )
        self.assertEqual((list(entry.timings), entry.failures, status), (["convc", "peer"], {}, 0))

    def test_a_wrong_answer_before_or_after_the_timing_gets_no_time(self):
        for answers, name in itertools.product(([2, 1], [1, 2]), ("convc", "peer", "baseline")):
            _, entry, status = hold({name: [fake_call("", 1, answers)]})
            self.assertEqual((entry.timings, list(entry.failures)), ({}, [name]))
            self.assertEqual(status, int(name == "convc"))

    def test_a_peer_that_saturates_is_timed_but_is_never_the_best(self):
        entrants = {name: [fake_call("", 1, [2])] for name in ("convc", "peer")}
        results, entry, status = hold(entrants, quantized=True)
        self.assertEqual((list(entry.timings), status), (["peer"], 1))
        self.assertIsNone(results.best_peer(entry))

    def test_totals_take_the_best_right_peer_on_each_layer(self):
        results = two_layers()
        totals = [results.total(results.networks["<net>"], n) for n in ("convc", BEST, "XNNPACK")]
        self.assertEqual(totals, [5, 13, None])
        self.assertRegex(tables.losses(results), r"second .* XNNPACK \| +0\.50 \|$")
        self.assertNotIn("first", tables.losses(results))
        self.assertRegex(
            tables.layers_csv(results), r"^layer,.*\n<net>/first,.*\n.*second,.*,0\.50,"
        )

    def test_speedup_is_over_the_faster_rival_at_each_thread_count(self):
        gains = [run.speedup(model) for run in three_models() for model in run.networks.values()]
        self.assertEqual(gains, [2, 8, None, 2, 8, None])
        self.assertRegex(tables.scaling(*three_models()), r"first +\| +2\.00 \| +1\.33 \| +3\.00")

    def test_tables_give_the_mean_and_name_what_it_leaves_out(self):
        text = tables.markdown(three_models(), per_layer=False)
        self.assertRegex(text, r"Geometric mean[ |]+2\.00 \| +4\.90 \| +0\.50 \| +4\.00")
        self.assertRegex(text, r"first \| +57 ")
        self.assertIn("convc on refused: no such operator", text)

    def test_the_baseline_is_compared_round_by_round(self):
        def entry(name, ours, theirs):
            rounds = {"convc": ours, "baseline": theirs}
            return [
                Entry(name, timings={n: replace(timing(1), rounds=x) for n, x in rounds.items()})
            ]

        models = {"a": entry("a", [1, 3, 5], [2, 9, 10]), "b": entry("b", [1, 1, 1], [8, 8, 8])}
        text = tables.over_baseline(results_of([], models))
        self.assertRegex(text, r"(?s)a .* 2\.000 \| +2\.000 to 2\.500.*Geometric mean[ |]+4\.000")

    def test_chart_is_well_formed(self):
        svg = chart.svg([two_layers(), *three_models()])
        words = {element.text for element in ElementTree.fromstring(svg)}
        self.assertLessEqual({"<net>", "2.60", "a<b", "8.00", "4.00"}, words)

    def test_results_survive_their_file_and_other_files_are_refused(self):
        save(three_models(), self.file)
        self.assertEqual(load(self.file), three_models())
        self.file.write_text('{"format": 1}')
        self.assertRaises(BenchError, load, self.file)
