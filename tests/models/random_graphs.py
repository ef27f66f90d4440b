"""Seeded random ONNX models, with branches, reused values and several outputs.

Every tensor is an image whose spatial sizes are the input's, halved `level` times and rounded up.
Each operator is one that keeps values near 1 and has no steps, so that two correct runs agree.
"""

import itertools
import random
from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto, helper, numpy_helper

CHANNELS = [1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 32, 40]
ACTIVATIONS = ["Relu", "LeakyRelu", "Elu", "Selu", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh"]
ACTIVATIONS += ["Gelu", "Softplus", "Mish", "Erf", "Sin", "Cos", "Abs", "Neg"]


@dataclass(frozen=True)
class Image:
    name: str
    channels: int
    level: int


class RandomGraph:
    LARGEST_SIDES = (12, 40, 120)

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.constants, self.node_numbers = [], [], itertools.count()
        self.spatial = self.pick([2, 2, 2, 1])
        self.is_dynamic = self.random.random() < 0.4
        # Large images outgrow the cache, and so run in bands.
        largest = self.pick(self.LARGEST_SIDES) ** (2 // self.spatial)
        sizes = [self.random.randint(max(largest // 2, 9), largest) for _ in range(self.spatial)]
        self.shape = [self.pick([1, 1, 2, 3]), self.pick(CHANNELS[:7]), *sizes]
        self.images = [Image("x", self.shape[1], 0)]
        makers = self.makers()
        for _ in range(self.random.randint(4, 12)):
            recent = self.random.random() < 0.7
            self.images.append(
                self.pick(makers)(self.images[-1] if recent else self.pick(self.images))
            )
        read = {name for node in self.nodes for name in node.input}
        ends = [image for image in self.images[1:] if image.name not in read]
        ends += [self.pick(self.images[1:])] * self.random.randint(0, 1)
        self.outputs = list(dict.fromkeys(self.head(image) for image in ends))

    def makers(self):
        makers = [self.conv] * 6 + [self.activation] * 3 + [self.combine] * 3
        makers += [self.concat, self.concat, self.split, self.pool, self.enlarge, self.gate]
        makers += [self.norm, self.padded_conv, self.channels_last, self.shuffle, self.softmax]
        return makers

    def model(self):
        declared = list(self.shape)
        if self.is_dynamic:
            declared = ["n", self.shape[1], *["size"] * self.spatial]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, declared)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in self.outputs],
            self.constants,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)

    def input(self):
        """At other sizes than `shape`, where the model takes them."""
        shape = list(self.shape)
        if self.is_dynamic:
            shape[0] = self.random.randint(1, 3)
            shape[2:] = [self.random.randint(9, size + size // 2) for size in shape[2:]]
        return self.numbers.standard_normal(shape, np.float32)

    def pick(self, choices):
        return self.random.choice(choices)

    def node(self, op, *inputs, outputs=1, **attributes):
        number = next(self.node_numbers)
        names = [f"t{number}_{i}" for i in range(outputs)]
        inputs = [each.name if isinstance(each, Image) else each for each in inputs]
        self.nodes.append(helper.make_node(op, inputs, names, f"{op}{number}", **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def ints(self, *values):
        return self.constant(np.array(values, np.int64))

    def floats(self, *shape, scale=1.0, mean=0.0):
        return self.constant(
            (self.numbers.standard_normal(shape) * scale + mean).astype(np.float32)
        )

    def like(self, image, op, *inputs, **attributes):
        return replace(image, name=self.node(op, *inputs, **attributes))

    def conv(self, image, channels=None, kernel=None, stride=None, padded=True):
        kernel = kernel or self.pick([1, 1, 3, 3, 3, 5])
        stride = stride or (self.pick([1, 1, 1, 2]) if image.level < 2 else 1)
        dilation = self.pick([1, 1, 1, 2]) if padded else 1
        groups = 1
        if channels is None:
            groups = self.pick([1, 1, image.channels, 2 - image.channels % 2])
            channels = groups if groups > 2 else groups * self.pick(CHANNELS)
        reach = (kernel - 1) * dilation if padded else 0
        before = self.pick([reach // 2, reach // 2, reach])
        inputs = image.channels // groups
        weights = self.floats(
            channels,
            inputs,
            *[kernel] * self.spatial,
            scale=(inputs * kernel**self.spatial) ** -0.5,
        )
        name = self.node(
            "Conv",
            image,
            weights,
            *[self.floats(channels, scale=0.3)] * self.random.randint(0, 1),
            group=groups,
            strides=[stride] * self.spatial,
            dilations=[dilation] * self.spatial,
            pads=[before] * self.spatial + [reach - before] * self.spatial,
        )
        return Image(name, channels, image.level + stride - 1)

    def padded_conv(self, image):
        pads = self.ints(*[0, 0, *[1] * self.spatial] * 2)
        mode = self.pick(["constant", "constant", "reflect", "edge", "wrap"])
        return self.conv(self.like(image, "Pad", image, pads, mode=mode), kernel=3, padded=False)

    def activation(self, image):
        if self.random.random() < 0.2:
            return self.like(image, "Mul", image, self.node("Sigmoid", image))
        return self.like(image, self.pick(ACTIVATIONS), image)

    def partner(self, image):
        return self.pick([other for other in self.images if other.level == image.level])

    def combine(self, image):
        other = self.partner(image)
        if other.channels not in (1, image.channels):
            other = self.conv(other, image.channels, stride=1)
        if self.random.random() < 0.2:
            other = self.floats(image.channels, *[1] * self.spatial)
        return self.like(image, self.pick(["Add", "Add", "Sub", "Mul", "Max"]), image, other)

    def concat(self, image):
        parts = [image, *(self.partner(image) for _ in range(self.random.randint(1, 2)))]
        self.random.shuffle(parts)
        return Image(
            self.node("Concat", *parts, axis=1), sum(p.channels for p in parts), image.level
        )

    def split(self, image):
        if image.channels == 1:
            return self.like(
                image,
                "Slice",
                image,
                self.ints(-1),
                self.ints(-(2**62)),
                self.ints(2),
                self.ints(-1),
            )
        sizes = [first := self.random.randint(1, image.channels - 1), image.channels - first]
        names = self.node("Split", image, self.ints(*sizes), outputs=2, axis=1)
        self.images.append(Image(names[0], sizes[0], image.level))
        return Image(names[1], sizes[1], image.level)

    def pool(self, image):
        stride = self.pick([1, 2]) if image.level < 2 else 1
        window = {"kernel_shape": [3] * self.spatial, "pads": [1, 1] * self.spatial}
        if stride == 2 and self.random.random() < 0.5:
            window = {"kernel_shape": [2] * self.spatial, "ceil_mode": 1}
        op = self.pick(["MaxPool", "AveragePool"])
        name = self.node(op, image, strides=[stride] * self.spatial, **window)
        return Image(name, image.channels, image.level + stride - 1)

    def enlarge(self, image):
        """Doubles the sizes, and crops them to those of an image of the level before."""
        finer = [other for other in self.images if other.level == image.level - 1]
        if not finer:
            return self.conv(image, stride=2)
        channels = image.channels
        kind = self.pick(["nearest", "linear", "cubic", "transposed", "blocks"])
        if kind == "blocks" and self.spatial == 2:
            channels = self.pick(CHANNELS[:6])
            wide = self.conv(image, 4 * channels, stride=1)
            name = self.node("DepthToSpace", wide, blocksize=2, mode=self.pick(["DCR", "CRD"]))
        elif kind in ("transposed", "blocks"):
            channels, kernel = self.pick(CHANNELS), self.pick([2, 4])
            weights = self.floats(
                image.channels, channels, *[kernel] * self.spatial, scale=0.5 * image.channels**-0.5
            )
            pads = [kernel // 2 - 1] * 2 * self.spatial
            name = self.node("ConvTranspose", image, weights, strides=[2] * self.spatial, pads=pads)
        else:
            scales = self.constant(np.array([1, 1, *[2] * self.spatial], np.float32))
            name = self.node(
                "Resize",
                image,
                "",
                scales,
                mode="linear" if kind == "cubic" and self.spatial == 1 else kind,
            )
        ends = self.node("Shape", finer[0], start=2)
        axes = self.ints(*range(2, 2 + self.spatial))
        return Image(
            self.node("Slice", name, self.ints(*[0] * self.spatial), ends, axes),
            channels,
            image.level - 1,
        )

    def gate(self, image):
        pooled = self.like(image, self.pick(["GlobalAveragePool", "GlobalMaxPool"]), image)
        gate = self.node("Sigmoid", self.conv(pooled, image.channels, kernel=1, stride=1))
        return self.like(image, "Mul", image, gate)

    def norm(self, image):
        scale, shift = self.floats(image.channels, mean=1, scale=0.2), self.floats(image.channels)
        op = self.pick(["BatchNormalization", "InstanceNormalization", "GroupNormalization"])
        if op == "BatchNormalization":
            variance = self.floats(image.channels, mean=1, scale=0.1)
            return self.like(image, op, image, scale, shift, self.floats(image.channels), variance)
        groups = {"num_groups": 2 - image.channels % 2} if op == "GroupNormalization" else {}
        return self.like(image, op, image, scale, shift, epsilon=0.1, **groups)

    def channels_last(self, image):
        last = self.node("Transpose", image, perm=[0, *range(2, 2 + self.spatial), 1])
        last = self.node("LayerNormalization", last, self.floats(image.channels), epsilon=0.1)
        channels = self.pick(CHANNELS)
        last = self.node(
            "MatMul", last, self.floats(image.channels, channels, scale=image.channels**-0.5)
        )
        last = self.node("Add", last, self.floats(channels))
        perm = [0, 1 + self.spatial, *range(1, 1 + self.spatial)]
        return Image(self.node("Transpose", last, perm=perm), channels, image.level)

    def shuffle(self, image):
        if image.channels % 2:
            return self.activation(image)
        grouped = self.node(
            "Concat", self.ints(0, 2, -1), self.node("Shape", image, start=2), axis=0
        )
        swapped = self.node(
            "Transpose",
            self.node("Reshape", image, grouped),
            perm=[0, 2, 1, *range(3, 3 + self.spatial)],
        )
        return self.like(image, "Reshape", swapped, self.node("Shape", image))

    def softmax(self, image):
        return self.like(
            image, self.pick(["Softmax", "LogSoftmax"]), image, axis=self.pick([1, -1])
        )

    def head(self, image):
        kind = self.pick(["plain", "plain", "rows", "reduce", "product"])
        if kind == "reduce":
            op = self.pick(["ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp", "ReduceL1"])
            axes = self.random.sample(range(2 + self.spatial), self.random.randint(1, 2))
            return self.node(op, image, self.ints(*axes), keepdims=self.random.randint(0, 1))
        if kind == "plain":
            return image.name
        last = self.node("Transpose", image, perm=[0, *range(2, 2 + self.spatial), 1])
        rows = self.node("Reshape", last, self.ints(0, -1, image.channels))
        if kind == "rows":
            return self.node("Concat", rows, self.node("Tanh", rows), axis=1)
        return self.node("MatMul", self.node("Transpose", rows, perm=[0, 2, 1]), rows)
