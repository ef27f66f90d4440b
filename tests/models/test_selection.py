"""Operators that choose, gather and scatter by the data, with ties, repeats and bad indices."""

import itertools
import unittest

import numpy as np
from peer_cases import Case, Input, assert_right, failure
from support import floats


def whole_numbers(low, high, *shape, dtype="i8"):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def ranked(x, k, axis, largest):
    """Equals keep their order, and NaN is the largest."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    places = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(k), axis)
    return [np.take_along_axis(x, places, axis), places]


class Selection(unittest.TestCase):
    def test_the_largest_with_ties_and_nan(self):
        tied = np.round(floats(3, 200, 4) * 2)
        odd = np.float32([[1, np.nan, np.inf, -0.0, 0, -np.inf, np.nan, -np.nan, 0, 1]] * 2)
        arrays = [tied, odd, tied.astype("f2"), tied.astype("f8") * 1e-12 + 1]
        arrays += [tied.astype("i8") + 2**60, tied.astype("i8").astype("u8")]
        arrays += [tied.astype("i4").astype(dtype) for dtype in ("i1", "u1", "i2", "u2", "u4")]
        cases = [
            Case(
                "TopK",
                Input(x, "nt"),
                Input([k]) if is_late else [k],
                outputs=2,
                axis=axis,
                largest=largest,
                answer=ranked(x, k, axis, largest),
                bound=0,
            )
            for x in arrays
            for largest in (1, 0)
            for k, axis, is_late in (
                (7, 1, True),
                (x.shape[1], 1, False),
                (1, 0, False),
                (0, -1, True),
            )
        ]
        cases += [Case("TopK", Input(tied), [9], outputs=2, axis=1, largest=i) for i in (0, 1)]
        assert_right(cases, compiled=1)

    def test_suppression(self):
        corners = whole_numbers(0, 12, 2, 300, 4, dtype="f4")  # some flipped, and some flat
        scores = Input(np.round(floats(2, 3, 300), 1), "n.b")
        cases = [
            Case("NonMaxSuppression", Input(corners, "nb"), scores, *rest, center_point_box=centred)
            for centred in (0, 1)
            for rest in (
                (Input([20]), Input(np.float32([0.5])), Input(np.float32([0.3]))),
                ([2**63 - 1], np.float32([0.25])),
                ([1000], np.float32([1]), np.float32([-1])),
                ([5],),
                ([5], np.float32([0.5]), np.float32([99])),
                ([0], np.float32([0.5])),
                (Input([-3]), np.float32([0.5])),
                (),
            )
        ]
        none = (Input(corners[:, :0], "nb"), Input(scores.array[..., :0], "n.b"))
        cases += [Case("NonMaxSuppression", *none, [5], np.float32([0.5]))]
        assert_right(cases, compiled=1)

    def test_what_is_true(self):
        x = np.round(floats(3, 4, 5))
        x[1, 1, 1:3] = np.nan, -0.0
        cases = [
            Case("NonZero", Input(each, "abc"[: each.ndim]))
            for each in (x, x > 0, x > 9, x[:0], x[0, 0].astype("i8") << 40, np.float32(2))
        ]
        cases += [
            Case("Compress", Input(x, "abc"), Input(flags, "f"), **attributes)
            for flags in (x[0, 0, :4] != 0, np.zeros(3, bool), np.ones(2, bool))
            for attributes in ({}, {"axis": 1}, {"axis": -1})
        ]
        assert_right(cases)

    def test_scatters_with_repeated_and_negative_indices(self):
        cases = []
        for reduction, dtype, is_late in itertools.product(
            ("add", "none", "mul", "min", "max"), ("f4", "i8", "u1", "f8"), (True, False)
        ):
            data = Input((floats(4, 5, 3) * 9).astype("i8").astype(dtype), "ab" * is_late)

            def indices(array, axes, is_late=is_late):
                return Input(array, axes) if is_late else array

            for axis, shape in ((1, (3, 9, 2)), (-1, (4, 5, 3))):
                size = data.array.shape[axis]
                places = indices(whole_numbers(-size, size, *shape, dtype="i4"), "ijk")
                updates = Input(whole_numbers(-9, 9, *shape, dtype=dtype), "ijk" * is_late)
                cases.append(
                    Case("ScatterElements", data, places, updates, axis=axis, reduction=reduction)
                )
            for points, depth in (((2, 7), 2), ((6,), 1), ((30,), 3), ((0,), 2)):
                places = indices(whole_numbers(-3, 3, *points, depth), "i")
                shape = points + data.array.shape[depth:]
                updates = Input(whole_numbers(-9, 9, *shape, dtype=dtype), "i" * is_late)
                cases.append(Case("ScatterND", data, places, updates, reduction=reduction))
        assert_right(cases, compiled=3)

    def test_scatters_to_constant_boxes(self):
        data = Input(floats(5, 6, 2), "..c")
        stripes = ([0, 1, 2, 3, 4], [1, 3], [4], [3, 1], [0, 1, 3], [2, 2])
        cases = []
        for rows, columns in itertools.product(stripes, stripes):
            places = np.stack(np.meshgrid(rows, columns, indexing="ij"), -1)
            updates = Input(floats(len(rows), len(columns), 2), "..c")
            cases.append(Case("ScatterND", data, places, updates))
        assert_right(cases)

    def test_gathers_and_patterns(self):
        x = Input(floats(4, 5, 3), "abc")
        cases = [
            Case("GatherND", x, Input(whole_numbers(-3, 3, *shape), "i"), batch_dims=batch)
            for batch, shape in ((1, (4, 7, 1)), (0, (2, 6, 2)), (0, (3,) * 2), (2, (4, 5, 1)))
        ]
        cases += [
            Case("GatherElements", x, Input(whole_numbers(-3, 3, 2, 4, 3), "ijk"), axis=axis)
            for axis in (0, 1, -1)
        ]
        cases += [Case("ReverseSequence", x, Input([4, 0, 1, 2, 3], "b"))]
        cases += [Case("ReverseSequence", x, Input([5, 0, 1, 2], "a"), batch_axis=0, time_axis=1)]
        cases += [Case("Trilu", x, k, upper=i) for k in (Input(-1), 9, None) for i in (0, 1)]
        hot = (Input([[0, -1, 4], [-5, 3, -4]], "n"), Input(4), np.float32([-1, 2]))
        cases += [Case("OneHot", *hot, axis=axis) for axis in (0, 1, -1)]
        cases += [Case("OneHot", hot[0], np.float32(4), np.float16([-1, 2]))]
        cases += [
            Case("CumSum", Input(whole_numbers(-9, 9, 2, length, 3), axes), 1, **options)
            for length, axes in ((33, ""), (1025, ""), (33000, "nt"), (1, "nt"))
            for options in ({}, {"exclusive": 1, "reverse": 1})
        ]
        pooled = Input(floats(1, 2, 2, 3), "n.hw"), Input(np.arange(12).reshape(1, 2, 2, 3) * 4)
        window = {"kernel_shape": [2, 2], "strides": [2, 2]}
        cases += [Case("MaxUnpool", *pooled, *size, **window) for size in ([], [[1, 2, 5, 7]])]
        assert_right(cases)

    def test_an_index_out_of_range_fails_the_run(self):
        x, one = Input(floats(2, 3), "ab"), floats(1, 1)
        cases = [Case("TopK", x, Input([4]), outputs=2)]
        for bad in (2**32, 3, -4, -(2**63)):
            cases += [
                Case("ScatterND", x, Input([[0, bad]]), one[0], reduction="add"),
                Case("ScatterElements", x, Input([[bad]]), one, axis=1),
                Case("GatherND", x, Input([[0, bad]])),
                Case("GatherElements", x, Input([[bad]]), axis=1),
                Case("MaxUnpool", one[None], Input([[[bad]]]), kernel_shape=[3]),
                Case("ReverseSequence", x, Input([0, bad, 1])),
                Case("RoiAlign", floats(3, 1, 2, 2), np.float32([[0, 0, 1, 1]]), Input([bad])),
            ]
        for case, target in [(case, "reference") for case in cases] + [(cases[1], "host")]:
            with self.subTest(str(case), inputs=case.inputs, target=target):
                self.assertIn(f'"{case.operator}"', failure(case, target))
