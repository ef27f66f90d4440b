"""The distributions of the Random operators, and what their seeds decide."""

import itertools
import math
import unittest

import numpy as np
from support import Workspace, model_of

COUNT = 1 << 16
CHANCES = np.float32([0, 0.1, 0.2, 0, 0.7, 0])
MODEL = """(float[n] x) => (u, v, g, h, wide, coin, class, seeded, twin, trips, others, unrolled) {
    u = RandomUniformLike(x)
    v = RandomUniform<shape=[256, 256], low=-3.0, high=5.0>()
    g = RandomNormalLike(x)
    h = RandomNormal<shape=[65536], mean=2.0, scale=0.5, seed=1e-8>()
    wide = RandomNormalLike<dtype=11, seed=2e-8>(x)
    coin = Bernoulli<dtype=9>(x)
    class = Multinomial<sample_size=32768, dtype=7>(logits)
    seeded = RandomUniformLike<seed=3.0>(x)
    twin = RandomUniformLike<seed=3.0>(x)
    trips = Loop<body = b (int64 i, bool go) => (on, noise) {
        on = Identity(go) noise = RandomUniformLike(x) }>(two, "")
    others = Loop<body = b (int64 i, bool go) => (on, noise) {
        on = Identity(go) noise = RandomUniformLike(x) }>(two, "")
    grown, unrolled = Loop<body = b (int64 i, bool go, list) => (on, longer, noise) {
        on = Identity(go) longer = Concat<axis=0>(list, list)
        noise = RandomUniformLike<seed=4.0>(x) }>(two, "", logits)
}"""
LOOPS = ("trips", "others", "unrolled")
X = np.resize(np.float32([0, 0.3, 1, 0.3]), COUNT)


def drawn(*flags):
    with np.errstate(divide="ignore"):
        logits = np.log([CHANCES, CHANCES[::-1]]) + 50
    with Workspace() as work:
        return work.run(model_of(MODEL, logits=logits, two=2), {"x": X}, *flags)


def distance(samples, distribution):
    """Kolmogorov's, which passes 2 once in 1,500 times."""
    shares = distribution(np.sort(samples, None).astype("f8"))
    return np.abs(shares - (np.arange(samples.size) + 0.5) / samples.size).max() * samples.size**0.5


def normal(x):
    return np.vectorize(math.erfc)(-x / 2**0.5) / 2


class RandomNumbers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.first = drawn("--target", "reference")
        cls.second = drawn("--target", "reference", "--seed", 2)

    def test_distributions_and_ranges(self):
        for got in (self.first, self.second):
            self.assertLess(distance(got["u"], lambda x: x), 2)
            self.assertLess(distance(got["v"], lambda x: (x + 3) / 8), 2)
            self.assertLess(distance(got["g"], normal), 2)
            self.assertLess(distance(got["wide"], normal), 2)
            self.assertLess(distance(got["h"], lambda x: normal((x - 2) / 0.5)), 2)
            self.assertTrue(got["u"].min() >= 0 and got["u"].max() < 1)
            self.assertTrue(got["v"].min() >= -3 and got["v"].max() <= 5)
            self.assertAlmostEqual(np.mean(got["g"] ** 2), 1, delta=0.025)
            self.assertAlmostEqual(np.mean(got["g"] ** 4), 3, delta=0.16)
        types = [self.first[name].dtype for name in ("g", "wide", "coin", "class")]
        self.assertEqual(types, ["f4", "f8", "?", "i8"])

    def test_chances_are_kept_and_the_impossible_never_happens(self):
        coin = self.first["coin"]
        self.assertEqual((coin[X == 0].any(), coin[X == 1].all()), (False, True))
        self.assertAlmostEqual(coin[1::2].mean(), 0.3, delta=0.01)
        for classes, chances in zip(self.first["class"], (CHANCES, CHANCES[::-1]), strict=True):
            shares = np.bincount(classes, minlength=len(chances)) / classes.size
            np.testing.assert_allclose(shares, chances, rtol=0.07)

    def test_nodes_trips_seeds_and_neighbours_are_independent(self):
        series = {}
        for run, got in enumerate((self.first, self.second)):
            series |= {(run, name): got[name] for name in ("u", "v", "g", "h", "wide", "seeded")}
            series |= {(run, name, i): got[name][i] for name in LOOPS for i in (0, 1)}
        series |= {lag: np.roll(self.first["u"], lag) for lag in (1, 2, 256)}
        for (one, a), (other, b) in itertools.combinations(series.items(), 2):
            correlation = np.corrcoef(a.ravel(), b.ravel())[0, 1]
            self.assertLess(abs(correlation) * COUNT**0.5, 4.5, (one, other))

    def test_nodes_with_one_seed_draw_the_same(self):
        np.testing.assert_array_equal(self.first["seeded"], self.first["twin"])

    def test_compiled_code_draws_the_same_numbers(self):
        for name, array in drawn("--seed", 2, "--threads", 2).items():
            np.testing.assert_allclose(array, self.second[name], atol=1e-5, err_msg=name)
