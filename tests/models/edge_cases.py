"""A small model for each operator in each type that it takes, with that type's edge values.

The right answers share no code with convc. Integers get Python's exact arithmetic, and the rest
ONNX Runtime, or ONNX's own evaluator where that has no kernel.
"""

import functools
import itertools
import math
import re
from dataclasses import dataclass, field

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state
from support import floats, model_of, peer_session

OPSET, PEER_OPSET = 29, 21
TYPES = {"float": "f4", "float16": "f2", "double": "f8", "uint8": "u1", "int8": "i1"}
TYPES |= {"int32": "i4", "int64": "i8", "bool": "?"}
TYPES |= {"uint16": "u2", "int16": "i2", "uint32": "u4", "uint64": "u8"}
NAMES = {np.dtype(code): name for name, code in TYPES.items()}


@functools.cache
def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        some = [0, 1, 0.5, 2.5, 3, 1e-3, 300.7, 65519, 2**24 - 1, 2**31, 2**53 + 2, 2**63]
        some = [value for value in some if value <= float(info.max)]
        some += [info.max, info.smallest_normal, np.inf]
        return np.array([*some, *(-float(value) for value in some), np.nan], dtype)
    info = np.iinfo(dtype)
    some = [1, 2, 3, 7, 10, 127, 65599, 2**24 + 1, 2**31 - 1, 2**32 + 1, 2**53 + 1]
    some = {0, *some, *(-value for value in some), info.min, info.min + 1, info.max - 1, info.max}
    return np.array(sorted(value for value in some if info.min <= value <= info.max), dtype)


def wrapped(values, dtype):
    bits = np.vectorize(lambda value: int(value) % 2**64, "L")(values)
    return bits != 0 if dtype.kind == "b" else bits.astype(dtype)


def quotient(a, b):
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def power(a, b):
    return pow(a, b, 2**64) if b >= 0 else a ** (b % 2) if abs(a) == 1 else 0


def converted(x, dtype):
    """Floats saturate to int32 or int64, or upwards to uint64, and NaN gives 0."""
    if x.dtype.kind != "f" or dtype.kind in "fb":
        return x.astype(dtype)
    limit = 2**63 if dtype.itemsize == 8 or dtype == np.uint32 else 2**31
    highest = max(limit - 1, np.iinfo(dtype).max)
    whole = [0 if np.isnan(v) else int(min(max(float(v), -limit), highest)) for v in x]
    return wrapped(np.array(whole, object), dtype)


def shrunk(a):
    real = a.astype("f8")
    return converted(np.where(np.abs(real) > 2.5, real - np.sign(real) * 1.5, 0), a.dtype)


def shifted_right(a, b):
    return a >> b if 0 <= b < 64 else -(a < 0)


def each(function):
    return np.frompyfunc(function, function.__code__.co_argcount, 1)


def rows(function):
    return lambda x: np.array([function(*row) for row in x], object)


def norm(a, b):
    exact = math.isqrt(a * a + b * b)
    return exact if exact < 2**56 else int(math.sqrt(float(a) ** 2 + float(b) ** 2))


def log_softmax(shifted):
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True))


def means(x, pads):
    """Over the windows that these pads, by axis, make room for."""
    padded = np.pad(x, [pads.get(axis, (0, 0)) for axis in range(x.ndim)])
    windows = sliding_window_view(padded, [1 + sum(sides) for sides in pads.values()], list(pads))
    return windows.mean(tuple(range(x.ndim, windows.ndim)))


# For integers. Each takes arrays of Python's integers, and its result is wrapped.
EXACT = {
    "Abs(a)": abs,
    "Add(a, b)": np.add,
    'BitShift<direction="LEFT">(a, b)': each(lambda a, b: a << b if 0 <= b < 64 else 0),
    'BitShift<direction="RIGHT">(a, b)': each(shifted_right),
    "CumProd(a, axis)": lambda a, axis: a.cumprod(1),
    "CumSum(a, axis)": lambda a, axis: a.cumsum(1),
    "Div(a, b)": each(quotient),
    "Gemm<alpha=-1.0, beta=2.0>(a, w, k)": lambda a, w, k: 2 * k - a.dot(w),
    "MatMul(a, w)": np.dot,
    "Mod(a, b)": each(lambda a, b: a % b if b else a),
    "Mod<fmod=1>(a, b)": each(lambda a, b: a - quotient(a, b) * b),
    "Mul(a, b)": np.multiply,
    "Neg(a)": np.negative,
    "Pow(a, b)": each(power),
    "PRelu(a, b)": each(lambda a, b: a * b if a < 0 else a),
    "ReduceL1<keepdims=0>(a, one)": rows(lambda a, b: abs(a) + abs(b)),
    "ReduceL2<keepdims=0>(a, one)": rows(norm),
    "ReduceMean<keepdims=0>(a, one)": rows(lambda a, b: quotient(a + b, 2)),
    "ReduceProd<keepdims=0>(a, one)": rows(lambda a, b: a * b),
    "ReduceSum<keepdims=0>(a, one)": rows(lambda a, b: a + b),
    "ReduceSumSquare<keepdims=0>(a, one)": rows(lambda a, b: a * a + b * b),
    "Sub(a, b)": np.subtract,
}
# For every type, since ONNX Runtime drops NaN in places, or lacks some types.
NUMPY = {
    "BitwiseAnd(a, b)": np.bitwise_and,
    "BitwiseNot(a)": np.invert,
    "BitwiseOr(a, b)": np.bitwise_or,
    "BitwiseXor(a, b)": np.bitwise_xor,
    "Max(a, b)": np.maximum,
    "Min(a, b)": np.minimum,
    "Relu(a)": lambda a: np.maximum(a, 0),
    "Shrink<lambd=2.5, bias=1.5>(a)": shrunk,
    "Sign(a)": np.sign,
    "ReduceMax<keepdims=0>(a, one)": lambda a: a.max(1),
    "ReduceMin<keepdims=0>(a, one)": lambda a: a.min(1),
    'Resize(a, "", scales)': lambda a: a[:, :, [0, 1, 1, 2, 3]][..., [0, 2]],
    "GlobalMaxPool(a)": lambda a: a.max((2, 3), keepdims=True),
    "MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a)": lambda a: np.maximum.reduce(
        [a[..., i::2, j::2] for i in (0, 1) for j in (0, 1)]
    ),
}
# For floats, in doubles, where the peers let an infinity or a NaN spoil other elements.
FORMULAS = {
    "Acos(a)": np.arccos,
    "Acosh(a)": np.arccosh,
    "Asin(a)": np.arcsin,
    "Asinh(a)": np.arcsinh,
    "Atan(a)": np.arctan,
    "Atanh(a)": np.arctanh,
    "Cosh(a)": np.cosh,
    "CumProd(a, axis)": lambda a: a.cumprod(1),
    "Expm1(a)": np.expm1,
    "GeGLU(a, half)": lambda a: a * 0.5 * np.vectorize(math.erfc, "d")(-a / 2**0.5) * 0.5,
    "Log1p(a)": np.log1p,
    "Mod(a, b)": np.mod,
    "Mod<fmod=1>(a, b)": np.fmod,
    "Sinh(a)": np.sinh,
    "SwiGLU(a, half)": lambda a: a / (1 + np.exp(-a)) * 0.5,
    "Tan(a)": np.tan,
    "PRelu(a, b)": lambda a, b: np.where(a < 0, a * b, a),
    "ReduceLogSumExp<keepdims=0>(a, one)": lambda a: np.logaddexp(a[:, 0], a[:, 1]),
    "LogSoftmax(a)": lambda a: log_softmax(a - a.max(1, keepdims=True)),
    "LRN<size=3>(a)": lambda a: a / (1 + 1e-4 * means(a * a, {1: (1, 1)})) ** 0.75,
    "AveragePool<kernel_shape=[2, 2], pads=[1, 1, 0, 0]>(a)": lambda a: (
        means(a, {2: (1, 0), 3: (1, 0)}) / means(np.ones_like(a), {2: (1, 0), 3: (1, 0)})
    ),
}

UNARY = """Abs Ceil Celu Cos Dropout Elu Erf Exp Floor Gelu Gelu<approximate="tanh"> HardSigmoid
    HardSwish Identity LeakyRelu Log Mish Neg Not Reciprocal Relu Round Selu Sigmoid Sign Sin
    Softplus Sqrt Tanh Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cosh Expm1 IsInf IsNaN
    IsInf<detect_positive=0> Log1p Sinh Softsign Tan ThresholdedRelu"""
BINARY = """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mod<fmod=1>
    Mul Or Pow PRelu Sub Sum Xor BitShift<direction="LEFT"> BitShift<direction="RIGHT"> BitwiseAnd
    BitwiseOr BitwiseXor"""
# These get every pair of edge values.
OF_ELEMENTS = [f"{op}(a)" for op in UNARY.split()] + [f"{op}(a, b)" for op in BINARY.split()]
OF_ELEMENTS += ["Clip(a, low, high)", "Pow(a, half)", "Where(flag, a, b)"]
OF_ELEMENTS += ["Shrink<lambd=2.5, bias=1.5>(a)", "GeGLU(a, half)", "SwiGLU(a, half)"]
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
# These get them as rows, whose sums have only one order.
OF_ROWS = [f"Reduce{kind}<keepdims=0>(a, one)" for kind in REDUCTIONS.split()]
OF_ROWS += [f"Arg{op}<axis=1, select_last_index={i}>(a)" for op in ("Max", "Min") for i in (0, 1)]
OF_ROWS += ["Softmax(a)", "LogSoftmax(a)", "MatMul(a, w)", "Gemm<alpha=-1.0, beta=2.0>(a, w, k)"]
OF_ROWS += ["CumProd(a, axis)", "CumSum(a, axis)"]
# These get ordinary images, each with one edge value.
OF_IMAGES = """AveragePool<kernel_shape=[2, 2], pads=[1, 1, 0, 0]>(a); Concat<axis=1>(a, a)
    BatchNormalization(a, k4, k4, k4, k4); Conv(a, filter); ConvTranspose<strides=[2, 2]>(a, filter)
    DepthToSpace<blocksize=2>(a); Expand(a, repeats); Flatten(a); Gather<axis=2>(a, picks)
    GlobalAveragePool(a); GlobalLpPool(a); GlobalMaxPool(a)
    GroupNormalization<num_groups=2>(a, k4, k4)
    Hardmax(a); InstanceNormalization(a, k4, k4); LayerNormalization(a, k4); LpNormalization(a)
    LRN<size=3>(a); MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(a); Pad(a, pads, high)
    Pad<mode="reflect">(a, pads); Reshape(a, flat); Resize(a, "", scales); Shape(a); Size(a)
    Slice(a, last, first, one, last); SpaceToDepth<blocksize=2>(a); Split<axis=1, num_outputs=1>(a)
    Tile(a, tiles); Transpose<perm=[0, 3, 1, 2]>(a); Unsqueeze(a, one)"""
OF_IMAGES = [call.strip() for call in re.split("[;\n]", OF_IMAGES)]
OF_BYTES = """DequantizeLinear(a, s, z); QLinearConv(a, s, z, filter, s, z, big, z)
    ConvInteger(a, filter, z); MatMulInteger(a, square, z); QLinearMatMul(a, s, z, square, s, z, big, z)
    ms.QLinearAdd(a, s, z, a, big, z, big, z); ms.QLinearMul(a, s, z, a, s, z, big, z)
    ms.QLinearAveragePool<kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, count_include_pad=1>(a, s, z, s, z)
    ms.QLinearGlobalAveragePool(a, s, z, s, z); ms.QLinearConcat<axis=1>(big, z, a, s, z, a, big, z)
    ms.QLinearLeakyRelu(a, s, z, s, z); ms.QLinearSigmoid(a, s, z, small, z)
    ms.QLinearSoftmax<opset=13>(a, s, z, small, z); ms.QLinearWhere(flag, a, s, z, a, big, z, s, z)"""  # noqa: E501
OF_BYTES = [call.strip() for call in re.split("[;\n]", OF_BYTES)]
# Their values decide sizes or are no data, so other tests have their edges.
ELSEWHERE = {"Constant", "ConstantOfShape", "Range", "Squeeze", "Swish", "Upsample", "QGemm"}
ELSEWHERE |= {"DynamicQuantizeLinear"}
# These are made of the operators above, or only choose and move elements.
COMPOUND = """AffineGrid Attention Bernoulli BiasGelu BlackmanWindow CausalConvWithState Col2Im
    Compress ConcatFromSequence DFT DeformConv DynamicQuantizeLSTM Einsum EyeLike FastGelu FusedConv
    FusedGemm FusedMatMul GRU GatherElements GatherND GridSample HammingWindow HannWindow If LSTM
    Loop LpPool MaxUnpool MeanVarianceNormalization MelWeightMatrix MultiHeadAttention Multinomial
    NonMaxSuppression NonZero OneHot QuickGelu RMSNormalization RNN RandomNormal RandomNormalLike
    RandomUniform RandomUniformLike ReverseSequence RoiAlign RotaryEmbedding STFT Scan Scatter
    ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase
    SequenceInsert SequenceLength SequenceMap SkipLayerNormalization SplitToSequence TopK Trilu"""
ELSEWHERE |= set(COMPOUND.split())


@functools.cache
def constants_for(dtype):
    def own(values):
        return np.array(values).astype(dtype)

    edges = np.sort(edge_values(dtype))
    weights = own(np.abs(floats(4, 4, 2, 2)) * 2 + 1)
    constants = {"low": edges[1], "high": edges[-min(3, len(edges))], "half": own(0.5)}
    constants |= {"w": own([[1, 1, 0], [-1, 1, 1]]), "k": own([5, -1, 0]), "k4": own([1, 2, 3, 4])}
    constants |= {"filter": weights, "square": weights[:, :, 0, 0], "flag": np.array([True])}
    constants |= {"s": np.float32(0.037), "big": np.float32(0.41), "small": np.float32(1 / 256)}
    constants |= {"z": own(3), "zero_point": np.int8(-3), "scales": np.float32([1, 1, 1.3, 0.6])}
    constants |= {"axis": np.array(1)}
    lists = {"one": [1], "last": [-1], "first": [-(2**63)], "repeats": [2, 1, 1, 1, 1]}
    lists |= {"picks": [-4, 3], "pads": [0, 0, 1, 0, 0, 0, 2, -1], "flat": [0, -1, 4]}
    return constants | {name: np.array(v) for name, v in (lists | {"tiles": [1, 2, 1, 1]}).items()}


@dataclass(eq=False)
class Case:
    call: str
    inputs: dict
    constants: dict = field(default_factory=dict)

    @property
    def operator(self):
        return re.match(r"(?:ms\.)?(\w+)", self.call)[1]

    @property
    def dtype(self):
        return self.inputs["a"].dtype

    def __str__(self):
        return f"{self.call} of {self.dtype}"

    def model(self, inputs, is_open, constants=None, before="", opset=OPSET):
        def port(name, array):
            sizes = ["n"] * is_open + list(array.shape[is_open:])
            return f"{NAMES[array.dtype]}{sizes if array.ndim else ''} {name}".replace("'", "")

        ports = ", ".join(itertools.starmap(port, inputs.items()))
        call = self.call.replace("ms.", "com.microsoft.")
        stored = self.constants | (constants or {})
        model = model_of(f"({ports}) => (y) {{ {before} y = {call} }}", opset, **stored)
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        return model

    @functools.cached_property
    def peer(self):
        """F16 is computed in F32, as convc does."""

        def wide(arrays):
            return {n: a.astype("f4") if a.dtype == "f2" else a for n, a in arrays.items()}

        model = self.model(wide(self.inputs), True, wide(self.constants), opset=PEER_OPSET)
        try:
            session = peer_session(model)
        except onnxruntime_pybind11_state.NotImplemented:
            session = ReferenceEvaluator(model)
        return lambda inputs: session.run(None, wide(inputs))[0]

    def expected(self, inputs):
        count = len(inputs["a"])
        if count == 0 and self.operator not in ("Shape", "Size"):
            whole = self.expected(self.inputs)
            return whole[:, :0] if self.operator == "Expand" else whole[:0]
        inputs = {
            name: np.full(count, x) if np.ndim(x) == 0 else x.copy() for name, x in inputs.items()
        }
        with np.errstate(all="ignore"):
            if self.operator in ("Cast", "CastLike"):
                return converted(inputs["a"], self.constants["like"].dtype)
            if self.call in NUMPY:
                return NUMPY[self.call](*inputs.values())
            if self.call in FORMULAS and self.dtype.kind == "f":
                return FORMULAS[self.call](*(x.astype("f8") for x in inputs.values())).astype(
                    self.dtype
                )
            if self.call in EXACT and self.dtype.kind != "f":
                arrays = inputs | {n: a for n, a in self.constants.items() if n != "one"}
                exact = EXACT[self.call](*(a.astype(object) for a in arrays.values()))
                if self.operator == "ReduceL2" and self.dtype.itemsize == 8:
                    exact = np.minimum(exact, np.iinfo(self.dtype).max)
                return wrapped(exact, self.dtype)
            result = np.asarray(self.peer(inputs))
            return (
                result.astype(self.dtype) if self.dtype == "f2" and result.dtype == "f4" else result
            )


def types_of(call):
    operator = re.match(r"\w+", call)[0]
    has_own_answer = call in EXACT | NUMPY | FORMULAS
    schema = onnx.defs.get_schema(operator, OPSET if has_own_answer else PEER_OPSET)
    variable = schema.inputs[operator == "Where"].type_str
    allowed = next(c for c in schema.type_constraints if c.type_param_str == variable)
    types = [
        np.dtype(c) for name, c in TYPES.items() if f"tensor({name})" in allowed.allowed_type_strs
    ]
    if call in OF_IMAGES:  # these only move integers, so one type of each size will do
        types = [dtype for dtype in types if dtype not in ("i2", "u4", "u8")]
    only_floats = operator in ("ReduceLogSum", "ReduceLogSumExp") or "half" in call
    return [dtype for dtype in types if dtype.kind == "f" or not only_floats]


def images(dtype, call):
    edges = edge_values(dtype)
    if dtype.kind != "f":
        return np.random.default_rng(0).choice(edges, (len(edges), 4, 4, 4))
    if re.search("Conv|Norm|LRN|Lp", call):
        # Whether a sum of the largest numbers overflows depends on its order.
        edges = edges[~(np.isfinite(edges) & (np.abs(edges) > float(np.finfo(dtype).max) ** 0.45))]
    if call.startswith("Hardmax"):
        edges = edges[edges == edges]  # ONNX does not say which is largest then
    ordinary = floats(len(edges), 4, 4, 4).astype(dtype)
    ordinary[:, 1, 2, 3] = edges
    return ordinary


def case_of(call, dtype, inputs):
    names = re.findall(r"\w+", call[call.index("(") :])
    constants = constants_for(dtype)
    used = {name: np.asarray(constants[name]) for name in names if name in constants}
    return Case(call, {name: x for name, x in inputs.items() if name in names}, used)


@functools.cache
def all_cases():
    cases = []
    for call in OF_ELEMENTS + OF_ROWS + OF_IMAGES:
        for dtype in types_of(call):
            edges = edge_values(dtype)
            pairs = np.array(list(itertools.product(edges, edges)), dtype)
            inputs = {"a": pairs[:, 1], "b": pairs[:, 0]} if ", b" in call else {"a": edges}
            if call not in OF_ELEMENTS:
                inputs = {"a": pairs if call in OF_ROWS else images(dtype, call)}
            cases.append(case_of(call, dtype, inputs))
    for call, dtype in itertools.product(OF_BYTES, map(np.dtype, ("u1", "i1"))):
        cases.append(case_of(call, dtype, {"a": images(dtype, call)}))
    single = np.dtype("f4")
    numbers = edge_values(single)[:-1]  # ONNX does not say what NaN becomes
    cases.append(case_of("QuantizeLinear(a, s, zero_point)", single, {"a": numbers}))
    for source, target in itertools.permutations(NAMES, 2):
        to = helper.np_dtype_to_tensor_dtype(target)
        call = "CastLike(a, like)" if source == np.int32 else f"Cast<to={to}>(a)"
        cases.append(Case(call, {"a": edge_values(source)}, {"like": np.zeros(1, target)}))
    return cases
