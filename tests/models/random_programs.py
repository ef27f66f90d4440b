"""Random graphs that also have cells, branches, loops, and indices and sizes from the data.

Whatever is a choice, such as an index or a condition, is made from the input's own elements. Those
have no rounding error, so that two correct runs choose alike.
"""

from dataclasses import replace

import numpy as np
from onnx import TensorProto, helper
from random_graphs import CHANNELS, Image, RandomGraph

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
GATES = {"GRU": 3, "LSTM": 4, "RNN": 1}
DEEPEST = 2


class RandomProgram(RandomGraph):
    LARGEST_SIDES = (12, 12, 24, 48)
    depth = 0

    def makers(self):
        makers = [self.cell, self.branch, self.loop] * 2 + [self.scan, self.cumulative, self.warp]
        makers += [self.largest, self.gather, self.scatter, self.update_some, self.reverse_some]
        makers += [self.spectrum, self.mix, self.triangle, self.reorder, self.bend]
        return super().makers() + makers

    def scalar(self, value, dtype=np.int64):
        return self.constant(np.array(value, dtype))

    def size(self, image, axis):
        return self.node("Gather", self.node("Shape", image), self.scalar(axis))

    def exact(self, level):
        """Elements of the input, with the sizes of that level."""
        starts, ends, steps = (self.ints(*[each] * self.spatial) for each in (0, 2**62, 2**level))
        axes = self.ints(*range(2, 2 + self.spatial))
        return self.node("Slice", "x", starts, ends, axes, steps)

    def exact_plane(self, level):
        return self.node("ReduceMax", self.exact(level), self.ints(1))

    def exact_number(self):
        place = self.ints(0, 0, *(self.random.randrange(9) for _ in range(self.spatial)))
        return self.node("GatherND", "x", place)

    def below(self, floats, limit):
        """Integers from 0 up to the limit, which is a tensor."""
        scaled = self.node("Mul", self.node("Abs", floats), self.scalar(1024, np.float32))
        return self.node("Mod", self.node("Cast", scaled, to=INT64), limit)

    def to_last(self, image):
        return self.node("Transpose", image, perm=[0, *range(2, 2 + self.spatial), 1])

    def from_last(self, name):
        return self.node("Transpose", name, perm=[0, 1 + self.spatial, *range(1, 1 + self.spatial)])

    def subgraph(self, inputs, build):
        """`inputs` are types and shapes. `build` takes their names, and gives names and types."""
        outer, self.nodes = self.nodes, []
        names = [f"given{next(self.node_numbers)}" for _ in inputs]
        self.depth += 1
        results = [(self.node("Identity", name), kind) for name, kind in build(*names)]
        self.depth -= 1
        graph = helper.make_graph(
            self.nodes,
            "body",
            [helper.make_tensor_value_info(n, *of) for n, of in zip(names, inputs, strict=True)],
            [helper.make_tensor_value_info(name, kind, None) for name, kind in results],
        )
        self.nodes = outer
        return graph

    def same_shape(self, image):
        makers = [lambda image: self.conv(image, image.channels, stride=1)] * 3
        makers += [self.activation, self.combine, self.gate, self.norm, self.softmax]
        makers += [self.cumulative, self.scatter, self.update_some]
        makers += [self.branch, self.loop, self.scan] * (self.depth < DEEPEST)
        for _ in range(self.random.randint(1, 2)):
            image = self.pick(makers)(image)
        return image

    def branch(self, image):
        if self.random.random() < 0.7:
            holds = self.node("Greater", self.exact_number(), self.scalar(0, np.float32))
        else:
            odd = self.node("Mod", self.size("x", -1), self.scalar(2))
            holds = self.node("Cast", odd, to=BOOL)
        first, second = (
            self.subgraph([], lambda: [(self.same_shape(image), FLOAT)]) for _ in range(2)
        )
        return self.like(image, "If", holds, then_branch=first, else_branch=second)

    def loop(self, image):
        kind = self.pick(["fixed", "data", "size", "until"])
        trips = self.scalar(self.random.randint(1, 3))
        if kind in ("data", "until"):
            trips = self.below(self.exact_number(), self.scalar(4))
        if kind == "size":
            trips = self.size("x", 0)
        stacks = kind != "data" and self.random.random() < 0.5

        def body(trip, goes_on, held):
            changed = self.node("Tanh", self.same_shape(replace(image, name=held)))
            if kind == "until":
                goes_on = self.node("Less", trip, trips)
            shown = self.node("Mul", changed, self.node("Cast", trip, to=FLOAT))
            return [(goes_on, BOOL), (changed, FLOAT), *[(shown, FLOAT)] * stacks]

        graph = self.subgraph([(INT64, []), (BOOL, []), (FLOAT, [None] * len(self.shape))], body)
        inputs = ["" if kind == "until" else trips, self.scalar(True, bool), image]
        if not stacks:
            return self.like(image, "Loop", *inputs, body=graph)
        last, stack = self.node("Loop", *inputs, body=graph, outputs=2)
        return self.like(
            image, "Add", last, self.node("ReduceMean", stack, self.ints(0), keepdims=0)
        )

    def scan(self, image):
        def body(held, row):
            mean = self.node("Mean", held, row)
            return [(mean, FLOAT), (self.node("Sub", row, self.node("Tanh", mean)), FLOAT)]

        axis = self.random.randrange(2 + self.spatial)
        _, stack = self.node(
            "Scan",
            self.node("ReduceMax", image, self.ints(axis), keepdims=0),
            image,
            outputs=2,
            body=self.subgraph([(FLOAT, [None] * (1 + self.spatial))] * 2, body),
            num_scan_inputs=1,
            scan_input_axes=[axis],
            scan_output_axes=[axis],
            scan_input_directions=[self.random.randint(0, 1)],
            scan_output_directions=[self.random.randint(0, 1)],
        )
        return replace(image, name=stack)

    def as_sequences(self, image):
        """[steps, batch, channels], and a function from such a tensor back to an image."""
        order = [0, *range(2, 2 + self.spatial)]
        order = [order.pop(self.random.randint(1, self.spatial)), *order, 1]
        moved = self.node("Transpose", image, perm=order)

        def back(name, channels):
            sizes = self.node("Shape", moved, end=-1)
            name = self.node(
                "Reshape", name, self.node("Concat", sizes, self.ints(channels), axis=0)
            )
            name = self.node("Transpose", name, perm=np.argsort(order).tolist())
            return Image(name, channels, image.level)

        return self.node("Reshape", moved, self.ints(0, -1, image.channels)), back

    def lengths(self, sequences):
        """Of each in the batch, from 1 up."""
        items = self.node("Range", self.scalar(0), self.size(sequences, 1), self.scalar(1))
        mixed = self.node("Mul", items, self.below(self.exact_number(), self.scalar(50)))
        steps = self.size(sequences, 0)
        return self.node("Sub", steps, self.node("Mod", mixed, steps))

    def cell(self, image):
        sequences, back = self.as_sequences(image)
        op, hidden = self.pick(list(GATES)), self.pick(CHANNELS[:9])
        direction = self.pick(["forward", "forward", "reverse", "bidirectional"])
        ways, rows = 1 + (direction == "bidirectional"), GATES[op] * hidden
        inputs = [self.floats(ways, rows, image.channels, scale=image.channels**-0.5)]
        inputs += [self.floats(ways, rows, hidden, scale=0.4 * hidden**-0.5)]
        inputs += [self.pick(["", self.floats(ways, 2 * rows, scale=0.3)])]
        if self.random.random() < 0.3:
            inputs += [self.node("Cast", self.lengths(sequences), to=TensorProto.INT32)]
        options = {"linear_before_reset": self.random.randint(0, 1)} if op == "GRU" else {}
        states, last = self.node(
            op, sequences, *inputs, outputs=2, hidden_size=hidden, direction=direction, **options
        )
        if self.random.random() < 0.3:
            states = self.node("Sub", states, last)
        return back(self.node("Transpose", states, perm=[0, 2, 1, 3]), ways * hidden)

    def reverse_some(self, image):
        sequences, back = self.as_sequences(image)
        return back(
            self.node("ReverseSequence", sequences, self.lengths(sequences)), image.channels
        )

    def cumulative(self, image):
        axis = self.scalar(self.random.randrange(-1, 2 + self.spatial))
        reverse, exclusive = (self.random.randint(0, 1) for _ in range(2))
        ones = self.node("Expand", self.scalar(1, np.float32), self.node("Shape", image))
        sums = self.node("CumSum", image, axis, reverse=reverse, exclusive=exclusive)
        return self.like(image, "Div", sums, self.node("CumSum", ones, axis, reverse=reverse))

    def largest(self, image):
        count = self.random.randint(1, image.channels)
        values, _ = self.node(
            "TopK", image, self.ints(count), outputs=2, axis=1, largest=self.random.randint(0, 1)
        )
        return Image(values, count, image.level)

    def gather(self, image):
        """Along a side, in the order that sorts the input, or else among the channels."""
        if self.random.random() < 0.5:
            places = self.below(self.exact(image.level), self.scalar(image.channels))
            name = self.node("GatherElements", image, places, axis=1)
            return Image(name, self.shape[1], image.level)
        count = self.node("Shape", image, start=-1)
        _, places = self.node("TopK", self.exact_plane(image.level), count, outputs=2)
        places = self.node("Expand", places, self.node("Shape", image))
        return self.like(image, "GatherElements", image, places, axis=-1)

    def scatter(self, image):
        """Into one channel of each pixel."""
        places = self.below(self.exact_plane(image.level), self.scalar(image.channels))
        if self.random.random() < 0.3:
            places = self.node("Squeeze", places, self.ints(1))
            values = self.constant(np.float32([0.5, -1]))
            marks = self.node("OneHot", places, self.scalar(image.channels), values, axis=1)
            return self.like(image, "Mul", image, marks)
        updates = self.conv(self.partner(image), 1, stride=1)
        reduction = self.pick(["none", "add", "mul", "max", "min"])
        return self.like(
            image, "ScatterElements", image, places, updates, axis=1, reduction=reduction
        )

    def mask(self, level):
        """Of pixels. One threshold finds none, and one all."""
        threshold = self.scalar(self.pick([-9, 0, 1, 1, 9]), np.float32)
        plane = self.node("Squeeze", self.exact_plane(level), self.ints(1))
        return self.node("Greater", plane, threshold)

    def update_some(self, image):
        pixels = self.to_last(image)
        places = self.node("Transpose", self.node("NonZero", self.mask(image.level)))
        weights = self.floats(image.channels, image.channels, scale=image.channels**-0.5)
        rows = self.node("MatMul", self.node("GatherND", pixels, places), weights)
        reduction = self.pick(["none", "add"])
        pixels = self.node("ScatterND", pixels, places, rows, reduction=reduction)
        return replace(image, name=self.from_last(pixels))

    def warp(self, image):
        if self.spatial == 1:
            return self.spectrum(image)
        aligns = self.random.randint(0, 1)
        sizes = self.node("Concat", self.ints(1), self.node("Shape", image, start=1), axis=0)
        theta = self.floats(1, 2, 3, scale=0.2, mean=np.eye(2, 3))
        flow = self.to_last(self.node("Tanh", self.conv(image, 2, stride=1)))
        grid = self.node(
            "Add",
            self.node("AffineGrid", theta, sizes, align_corners=aligns),
            self.node("Mul", flow, self.scalar(0.1, np.float32)),
        )
        mode, padding = self.pick(["linear", "cubic"]), self.pick(["zeros", "border", "reflection"])
        return self.like(
            image, "GridSample", image, grid, mode=mode, padding_mode=padding, align_corners=aligns
        )

    def spectrum(self, image):
        """The real or imaginary part of a transform along the channels."""
        signal = self.node("Unsqueeze", image, self.ints(-1))
        both = self.node("DFT", signal, "", self.scalar(1))
        part = self.node("Gather", both, self.scalar(self.random.randint(0, 1)), axis=-1)
        scaled = self.node("Mul", part, self.scalar(image.channels**-0.5, np.float32))
        return self.like(image, "Add", image, scaled)

    def mix(self, image):
        channels, sides = self.pick(CHANNELS), self.pick(["...", "hw"[: self.spatial]])
        weights = self.floats(channels, image.channels, scale=image.channels**-0.5)
        name = self.node("Einsum", image, weights, equation=f"nc{sides},kc->nk{sides}")
        return Image(name, channels, image.level)

    def triangle(self, image):
        diagonal = self.below(self.exact_number(), self.scalar(5))
        return self.like(image, "Trilu", image, diagonal, upper=self.random.randint(0, 1))

    def reorder(self, image):
        """Moves the first channels to the end, through a sequence."""
        parts = self.node("SplitToSequence", image, self.scalar(self.random.randint(1, 9)), axis=1)
        first = self.node("SequenceAt", parts, self.scalar(0))
        parts = self.node(
            "SequenceErase", self.node("SequenceInsert", parts, first), self.scalar(0)
        )
        return self.like(image, "ConcatFromSequence", parts, axis=1)

    def bend(self, image):
        op = self.pick(["Atan", "Asinh", "Softsign", "Sinh", "Cosh", "Tan"])
        return self.like(image, op, image if op[0] == "A" else self.node("Tanh", image))

    def detections(self, image):
        """An element of the image for each of nine boxes that is kept."""
        flat = self.node("Reshape", "x", self.ints(1, 1, -1))
        scores = self.node("Slice", flat, self.ints(0), self.ints(9), self.ints(2))
        corners = self.node("Mul", self.node("Transpose", scores), self.floats(4, scale=2))
        boxes = self.node(
            "Transpose", self.node("Add", corners, self.floats(9, 1, 4, mean=3)), perm=[1, 0, 2]
        )
        limits = [self.ints(self.random.randint(1, 9))]
        limits += [self.constant(np.float32([each])) for each in (0.2, self.pick([-1, 0, 9]))]
        kept = self.node("NonMaxSuppression", boxes, scores, *limits)
        places = self.node("Gather", kept, self.scalar(2), axis=1)
        return self.node(
            "Gather",
            self.node("Reshape", image, self.ints(-1)),
            self.node("Mod", places, self.node("Size", image)),
        )

    def head(self, image):
        kind = self.pick(["usual"] * 4 + ["compress", "places", "best", "detections"])
        if kind == "compress":
            rows = self.node("Reshape", self.to_last(image), self.ints(-1, image.channels))
            mask = self.node("Reshape", self.mask(image.level), self.ints(-1))
            return self.node("Tanh", self.node("Compress", rows, mask, axis=0))
        if kind == "places":
            places = self.node("Transpose", self.node("NonZero", self.mask(image.level)))
            rows = self.node("GatherND", self.to_last(image), places)
            return self.node("Concat", self.node("Cast", places, to=FLOAT), rows, axis=1)
        if kind == "best":
            count = self.node("Add", self.below(self.exact_number(), self.scalar(3)), self.ints(1))
            return self.node("TopK", self.node("Flatten", image), count, outputs=2)[0]
        return self.detections(image) if kind == "detections" else super().head(image)
