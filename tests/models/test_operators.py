"""Attention, transforms, sampling and ONNX Runtime's own operators, against ONNX Runtime."""

import itertools
import unittest

import numpy as np
from peer_cases import Case, Input, assert_right
from support import floats


def given(*shape, axes="", seed=0):
    return Input(floats(*shape, seed=seed), axes)


def choices(**lists):
    return [dict(zip(lists, each, strict=True)) for each in itertools.product(*lists.values())]


def spectrum(x, length=None, axis=1, inverse=0, onesided=0):
    """From NumPy, since ONNX Runtime loses digits in long transforms."""
    numbers = x[..., 0].astype("c16") + (1j * x[..., 1] if x.shape[-1] == 2 else 0)
    axis = axis % x.ndim
    if inverse and onesided:
        return np.fft.irfft(numbers, length, axis)[..., None].astype(x.dtype)
    result = (np.fft.ifft if inverse else np.fft.fft)(numbers, length, axis)
    if onesided:
        result = result.take(range(result.shape[axis] // 2 + 1), axis)
    return np.stack([result.real, result.imag], -1).astype(x.dtype)


def transform(x, length=None, axis=1, **attributes):
    answer = spectrum(x.array, getattr(length, "array", length), axis, **attributes)
    bound = 2e-6 if answer.dtype == np.float32 else 1e-13
    return Case("DFT", x, length, axis, answer=[answer], bound=bound, **attributes)


class Transforms(unittest.TestCase):
    def test_lengths_with_and_without_factors(self):
        cases = []
        for length in (400, 1, 2, 7, 256, 257, 512, 1024, 1031, 2 * 1031, 37 * 41, 4096, 9000):
            real, both = given(2, length, 1, axes="n"), given(2, length, 2, axes="n")
            cases += [transform(real, onesided=1), transform(both, inverse=1), transform(real)]
            half = given(2, length // 2 + 1, 2, axes="n")
            cases += [transform(both), transform(half, length, inverse=1, onesided=1)]
        assert_right(cases, compiled=1)

    def test_other_axes_cut_and_filled_signals_and_lengths_at_run_time(self):
        cases = [
            transform(given(3, 20, 9, 2, axes=axes), length, axis, inverse=inverse)
            for axes in ("nab", "")
            for length, axis in ((None, 1), (5, -2), (300, 1), (Input(12), 0))
            for inverse in (0, 1)
        ]
        cases += [transform(given(2, 33, 2, axes="nt"), inverse=1, onesided=1)]
        cases += [transform(given(1, 1500, 1, axes="nt"), onesided=1)]
        cases += [transform(Input(floats(1, n, 2).astype("f8"))) for n in (300, 1031)]
        assert_right(cases)

    def test_short_time_transforms(self):
        cases = []
        for length, step, parts, onesided in (
            (512, 128, 1, 1),
            (400, 160, 1, 1),
            (1024, 256, 1, 0),
            (401, 500, 2, 0),
            (1031, 333, 1, 1),
            (16, Input(3), 1, 1),
        ):
            signal = given(2, 2100, parts, axes="nt")
            frames = np.lib.stride_tricks.sliding_window_view(signal.array, length, 1)
            frames = frames[:, :: getattr(step, "array", step)].swapaxes(2, 3)
            for window in (np.hanning(length).astype("f4"), None):
                shaped = frames if window is None else frames * window[:, None]
                answer = [spectrum(shaped, axis=2, onesided=onesided)]
                operands = (signal, step, window, length)
                cases.append(Case("STFT", *operands, onesided=onesided, answer=answer, bound=2e-6))
        assert_right(cases, compiled=1)

    def test_windows_and_filters(self):
        cases = [
            Case(f"{kind}Window", length, periodic=periodic)
            for kind in ("Hann", "Hamming", "Blackman")
            for length in (Input(401), 2, 512)
            for periodic in (0, 1)
        ]
        cases += [
            Case("MelWeightMatrix", filters, length, rate, np.float32(low), np.float32(high))
            for filters, length, rate, low, high in (
                (80, 400, 16000, 0, 8000),
                (40, 1024, 22050, 125, 7600),
                (Input(13), 255, 8000, 20, 3999),
            )
        ]
        assert_right(cases)


class Attention(unittest.TestCase):
    def test_groups_of_heads_masks_and_past_keys(self):
        cases = []
        for shared, past, is_flat in itertools.product((2, 4, 1), (3, 0), (True, False)):
            shapes = [(4, 5, 8, "s"), (shared, 6, 8, "k"), (shared, 6, 3, "k")]
            parts = [
                given(2, count, heads * size, axes=f"n{axis}")
                if is_flat
                else given(2, heads, count, size, axes=f"n.{axis}")
                for heads, count, size, axis in shapes
            ]
            heads = {"q_num_heads": 4, "kv_num_heads": shared} if is_flat else {}
            pasts = [given(2, shared, past, size, axes="n.p") for size in (8, 3) if past]
            for mask, attributes in (
                (Input(floats(2, 1, 5, 6 + past) > -1, "n.sa"), {"is_causal": 1}),
                (given(5, 6 + past, axes="sa"), {"scale": 0.3, "softcap": 1.5}),
                (given(1, 4, 5, 6 + past), {"is_causal": 1}),
                (None, {}),
            ):
                operands = (*parts, mask, *pasts)
                cases.append(
                    Case("Attention", *operands, outputs=3 if past else 1, **heads, **attributes)
                )
        assert_right(cases)

    def test_rotary_embeddings(self):
        cases = []
        for options in choices(interleaved=(0, 1), rotary_embedding_dim=(4, 0)):
            half = (options["rotary_embedding_dim"] or 8) // 2
            places = Input(np.arange(10).reshape(2, 5) * 3 % 11, "ns")
            for x in (given(2, 5, 24, axes="ns"), given(2, 3, 5, 8, axes="n.s")):
                stored = [floats(11, half, seed=i) for i in (1, 2)]
                own = [given(2, 5, half, axes="ns", seed=i) for i in (1, 2)]
                cases += [
                    Case("RotaryEmbedding", x, *tables, num_heads=3, **options)
                    for tables in ([*stored, places], own)
                ]
        assert_right(cases)

    def test_multi_head_attention(self):
        query, bias = given(2, 5, 12, axes="ns"), floats(36)
        key, value = (given(2, 5, 12, axes="nk", seed=i) for i in (1, 2))
        split = [given(2, 3, 7, 4, axes="n.k", seed=i) for i in (1, 2)]
        flags = np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])
        rests = [
            [key, value, bias, Input(flags, "nk"), given(1, 3, 5, 5, axes="..sk")],
            [key, value],
            [key, given(2, 5, 6, axes="nk"), floats(30)],
            [key, value, None, Input(np.int32([3, 5]), "n")],
            [key, value, None, Input(np.int32([3, 0]), "n")],
            [key, value, None, Input(np.int32([3, 4, 0, 5, 10, 0, 5, 10]), "m")],
            [key, value, None, Input((floats(2, 5, 5) > -1).astype("i4"), "nsk")],
            [key, value, None, None, given(2, 1, 5, 5)],
            split,
            [*split, np.where(np.arange(36) < 12, bias, 0)],
        ]
        cases = [
            Case("ms.MultiHeadAttention", query, *rest, num_heads=3, **attributes)
            for rest in rests
            for attributes in ({}, {"scale": 0.2, "mask_filter_value": -3.0})
        ]
        pasts = [given(2, 3, 4, 4, axes="n.p", seed=i) for i in (1, 2)]
        for past, causal in itertools.product((pasts, []), (0, 1)):
            operands = (query, key, value, bias, None, None, *past)
            attributes = {"num_heads": 3, "unidirectional": causal}
            cases.append(Case("ms.MultiHeadAttention", *operands, outputs=3, **attributes))
        for count in (1, 3, 9):
            operands = (given(2, count, 12, axes="ns"), key, value)
            cases.append(Case("ms.MultiHeadAttention", *operands, num_heads=3, unidirectional=1))
        assert_right(cases, compiled=1)

    def test_einsum(self):
        sizes = dict(zip("abcdeZ1", (2, 3, 4, 5, 6, 7, 1), strict=True))
        equations = """abcd,abed->abce ab,bc,cd->da aab->ba aa ab,ab-> a,b ab,cb,b->ca abc->b ba
            bZ,ab abc,cd->d abab,b->a ab,ac,ad->bcd ,ab->ba abc,abc->ac a,a,a->a"""
        cases = []
        for equation, is_open in itertools.product(equations.split(), (True, False)):
            terms = equation.split("->")[0].split(",")
            operands = [
                given(*(sizes[letter] for letter in term), axes=term * is_open, seed=i)
                for i, term in enumerate(terms)
            ]
            answer = np.einsum(equation, *(x.array for x in operands))
            cases.append(Case("Einsum", *operands, equation=equation, answer=[answer]))
        for equation, *shapes in (
            ("...ab, ...bc -> ...ac", (5, 1, 2, 3), (4, 3, 2)),
            ("a...b,b...", (2, 5, 4, 3), (3, 4)),
            ("...a->...", (2, 3, 4)),
            ("ab,bc->ac", (2, 1), (3, 4)),
            ("ab,bc->ac", (2, 0), (0, 4)),
        ):
            for dtype in ("f4", "i8"):
                arrays = [(floats(*shape) * 9).astype(dtype) for shape in shapes]
                answer = [np.einsum(equation, *arrays)]
                operands = (Input(arrays[0]), *arrays[1:])
                cases.append(Case("Einsum", *operands, equation=equation, answer=answer))
        assert_right(cases)


class Sampling(unittest.TestCase):
    def test_grids_that_reach_beyond_the_image(self):
        plane = (given(2, 3, 5, 7, axes="n.hw"), given(2, 6, 9, 2, axes="nab"))
        space = (given(1, 2, 3, 4, 5), given(1, 3, 4, 5, 3))
        ties = np.float32(list(itertools.product(np.arange(-20, 21) / 8, repeat=2)))
        cases = [
            Case("GridSample", *operands, **options)
            for options in choices(
                mode=("linear", "cubic", "nearest"),
                padding_mode=("zeros", "border", "reflection"),
                align_corners=(0, 1),
            )
            for operands in (plane, space, (given(1, 1, 4, 5), Input(ties[None, None])))
            if operands is not space or options["mode"] != "cubic"
        ]
        image, far = given(1, 1, 4, 3), Input(np.float32([[[[1e9, 1e30], [-np.inf, -1e8]]]]))
        corners = image.array[..., [3, 0], [2, 0]][None]
        for mode in ("linear", "cubic", "nearest"):
            for padding, answer in (("border", corners), ("zeros", corners * 0)):
                options = {"mode": mode, "padding_mode": padding, "answer": [answer]}
                cases.append(Case("GridSample", image, far, **options))
        for aligns, size in itertools.product((0, 1), ([2, 3, 4, 5], [2, 1, 3, 4, 2])):
            theta = given(2, len(size) - 2, len(size) - 1)
            cases += [
                Case("AffineGrid", theta, s, align_corners=aligns) for s in (size, Input(size))
            ]
        assert_right(cases, compiled=1)

    def test_regions_inside_outside_and_empty(self):
        boxes = [
            [0, 0, 17, 13],
            [2.3, 1.1, 9.7, 8.2],
            [-6, -5, 4, 30],
            [5, 5, 5, 5],
            [40, 3, 50, 9],
        ]
        cases = [
            Case(
                "RoiAlign",
                given(2, 3, 7, 9, axes="n.hw"),
                Input(np.float32(boxes)[:count], "r"),
                Input(np.array([1, 0, 1, 1, 0])[:count], "r"),
                output_height=3,
                output_width=2,
                spatial_scale=0.5,
                **options,
            )
            for count in (5, 0)
            for options in choices(
                mode=("avg", "max"),
                sampling_ratio=(0, 1, 2),
                coordinate_transformation_mode=("half_pixel", "output_half_pixel"),
            )
        ]
        assert_right(cases, compiled=1)

    def test_deformable_convolutions(self):
        cases = []
        for options, pixels in (
            ({"pads": [1, 1, 1, 1]}, (7, 9)),
            ({"strides": [2, 3], "pads": [0, 2, 1, 0]}, (3, 3)),
            ({"dilations": [2, 1]}, (3, 7)),
        ):
            for group, offset_group in ((2, 3), (1, 1), (6, 2)):
                image, weights = given(2, 6, 7, 9, axes="n.hw"), floats(12, 6 // group, 3, 3)
                offsets = Input(floats(2, 18 * offset_group, *pixels) * 2, "n.ab")
                mask = given(2, 9 * offset_group, *pixels, axes="n.ab")
                attributes = options | {"group": group, "offset_group": offset_group}
                cases += [
                    Case("DeformConv", image, weights, offsets, floats(12), mask, **attributes),
                    Case("DeformConv", image, Input(weights), offsets, **attributes),
                ]
        assert_right(cases)

    def test_columns_and_pools_of_norms(self):
        cases = []
        for image, block, count, attributes in (
            ([7, 8], [3, 2], 20, {"strides": [2, 2], "pads": [1, 0, 1, 2]}),
            ([7, 8], [2, 3], 8, {"dilations": [3, 2], "strides": [1, 3]}),
            ([9], [4], 3, {"strides": [3], "pads": [0, 2]}),
            ([3, 4, 5], [2, 1, 3], 24, {}),
        ):
            columns = given(2, 3 * np.prod(block), count, axes="n.l")
            cases += [
                Case("Col2Im", columns, s, block, **attributes) for s in (Input(image), image)
            ]
        cases += [
            Case("LpPool", given(2, 3, 8, 9, axes="n.hw"), kernel_shape=[3, 2], p=p, **attributes)
            for p in (1, 2, 3)
            for attributes in (
                {"strides": [2, 2], "pads": [1, 0, 2, 1]},
                {"strides": [2, 2], "ceil_mode": 1},
                {"dilations": [2, 3]},
                {"auto_pad": "SAME_LOWER", "strides": [3, 2]},
            )
        ]
        assert_right(cases)


class Fused(unittest.TestCase):
    def test_products_with_activations(self):
        image, weights, bias = given(1, 4, 7, 8, axes="n.hw"), floats(6, 2, 3, 3), floats(6)
        activations = {"HardSigmoid": [0.3, 0.4], "Clip": [-1.0, 0.5], "LeakyRelu": [0.2]}
        activations |= {"Relu": [], "Tanh": [], "Sigmoid": []}
        cases = []
        for name, parameters in activations.items():
            attributes = {"activation": name, "group": 2, "pads": [1, 1, 1, 1]}
            attributes |= {"activation_params": parameters} if parameters else {}
            for rest in ([bias, given(1, 6, 7, 8, axes="n.hw")], [], [None, given(1, 6, 7, 8)]):
                cases.append(Case("ms.FusedConv", image, weights, *rest, **attributes))
        activations = {"Elu": ["alpha"], "HardSigmoid": ["alpha", "beta"], "LeakyRelu": ["alpha"]}
        activations |= {"Selu": ["alpha", "gamma"], "ThresholdedRelu": ["alpha"]}
        activations |= {"ScaledTanh": ["alpha", "beta"], "ParametricSoftplus": ["alpha", "beta"]}
        activations |= dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ())
        for name, parameters in activations.items():
            attributes = {f"activation_{own}": 0.3 + i for i, own in enumerate(parameters)}
            attributes |= {"activation": name, "alpha": 0.5, "beta": 2.0, "transB": 1}
            operands = (given(3, 5, axes="n"), floats(6, 5), bias)
            cases.append(Case("ms.FusedGemm", *operands, **attributes))
        assert_right(cases)

    def test_transposed_products(self):
        cases = []
        for options in choices(
            transA=(1, 0), transB=(1, 0), transBatchA=(1, 0), transBatchB=(0, 1)
        ):
            sides = []
            for side, x in (("A", floats(2, 3, 4, 5)), ("B", floats(2, 3, 5, 6))):
                turned = x.swapaxes(2, 3) if options[f"trans{side}"] else x
                sides.append(np.moveaxis(turned, 2, 0) if options[f"transBatch{side}"] else turned)
            operands = [Input(np.ascontiguousarray(x)) for x in sides]
            cases.append(Case("ms.FusedMatMul", *operands, alpha=0.7, **options))
        cases += [Case("ms.FusedMatMul", given(5), floats(2, 6, 5), transA=1, transB=1)]
        # ONNX Runtime scrambles a transposed matrix that it multiplies by a vector.
        operands, answer = (given(2, 5, 4, axes="n"), floats(5)), [floats(5) @ floats(2, 5, 4)]
        cases += [Case("ms.FusedMatMul", *operands, transA=1, transB=1, answer=answer)]
        assert_right(cases)

    def test_gelus_and_norms(self):
        x, skip = given(2, 5, 12, axes="ns"), given(2, 5, 12, axes="ns", seed=1)
        scale, shift, bias = (floats(12, seed=i) for i in range(3))
        norm = "ms.SkipLayerNormalization"
        cases = [Case(norm, x, skip, scale, shift, bias, epsilon=0.1), Case(norm, x, skip, scale)]
        cases += [
            Case(norm, x, given(*shape), scale, None, bias) for shape in ((5, 12), (1, 5, 12))
        ]
        cases += [Case(f"ms.{kind}Gelu", x) for kind in ("", "Fast", "Quick")]
        cases += [Case(f"ms.{kind}Gelu", x, bias) for kind in ("Bias", "Fast")]
        cases += [Case("ms.QuickGelu", x, alpha=1.0)]
        cases += [Case("RMSNormalization", x, scale, epsilon=0.1)]
        cases += [Case("RMSNormalization", x, floats(5, 12), axis=1)]
        cases += [Case("MeanVarianceNormalization", given(2, 3, 4, 5, axes="n.hw"))]
        cases += [Case("MeanVarianceNormalization", x, axes=[1, 2])]
        assert_right(cases)
