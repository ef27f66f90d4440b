"""Models and flags that convc refuses, and what it says."""

import functools
import resource
import unittest

import numpy as np
import onnx
from onnx import helper
from support import TOOL, Workspace, floats, model_of
from test_onnx_cases import documented_operators

VECTOR = "(float[4] x) => (float[4] y)"


class Refusals(unittest.TestCase):
    def assert_refused(self, model, phrases, *flags):
        with Workspace() as work:
            message = work.refusal(model, *flags)
        for phrase in phrases:
            self.assertIn(phrase, message)

    def test_one_message_lists_every_cause_and_the_largest_part(self):
        body = "a = Det(x) b = Relu(a) c = Neg(b) d = Exp(c) y = Odd(d)"
        model = model_of(f"{VECTOR} <float[4] a> {{ {body} }}")
        self.assert_refused(model, ['Det node "a"', 'Odd node "y"', "--from a --to d"])

    def test_nodes_with_one_cause_are_counted(self):
        body = " ".join(f"t{i + 1} = local.Unknown(t{i})" for i in range(200))
        model = model_of(f"(float[4] x) => (t200) {{ t0 = Relu(x) {body} }}")
        with Workspace() as work:
            message = work.refusal(model)
        self.assertIn('200 local.Unknown nodes, such as "t1"', message)
        self.assertLess(len(message.splitlines()), 5)
        self.assertNotIn("--to", message)

    def test_axes_steps_and_ranks_that_depend_on_data(self):
        ports = "(float[4, 4, 2] x, int64[1] s, int64 a, int64[n] any)"
        for call in (
            "ReduceSum(x, s)",
            "Unsqueeze(x, s)",
            "Slice(x, k, k, s)",
            'Slice(x, k, k, "", s)',
            "CumSum(x, a)",
            'DFT(x, "", a)',
        ):
            with self.subTest(call):
                model = model_of(f"{ports} => (y) {{ y = {call} }}", k=[1])
                self.assert_refused(model, ['node "y"', "known while compiling", "--constant"])
        model = model_of(f"{ports} => (y) {{ y = Reshape(x, any) }}")
        self.assert_refused(model, ['node "y"', "fixed length"])

    def test_what_is_outside_the_field(self):
        for call in ("StringNormalizer(x)", "ai.onnx.ml.Binarizer(x)"):
            with self.subTest(call):
                model = model_of(f"{VECTOR} {{ y = {call} }}")
                self.assert_refused(model, ['node "y"', "outside convc's field"])

    def test_operators_that_do_not_suit_their_inputs(self):
        ports = "(float[2, 3, 4] x, int64[2, 4] i, int32[2, 3, 4] whole)"
        constants = {"w": floats(1, 8, 4), "r": floats(1, 8, 2), "five": [5], "one": 1}
        for call, phrase in (
            ('LSTM<activations=["Tanh"]>(x, w, r)', "needs 3 activations"),
            ('LSTM<activations=["Tanh", "Odd", "Tanh"]>(x, w, r)', 'unknown activation "odd"'),
            ('LSTM<direction="bidirectional">(x, w, r)', "number of directions"),
            ('LSTM<direction="sideways">(x, w, r)', "sideways"),
            ("LSTM<hidden_size=3>(x, w, r)", "size of its state"),
            ("LSTM<clip=-1.0>(x, w, r)", "clip"),
            ("GRU(x, w, r)", "weights' rows"),
            ('Einsum<equation="abc,cd">(x)', "one term for each input"),
            ('Einsum<equation="abc->aa">(x)', "a letter twice"),
            ('Einsum<equation="ab">(x)', "axes"),
            ('Einsum<equation="aab">(x)', "is 3, but must be 2"),
            ("TopK(x, five)", "its k"),
            ("GatherND(x, i)", "more axes than its data has"),
            ("GatherElements(x, i)", "axes"),
            ("ScatterElements(x, whole, whole)", "differ in type"),
            ('ScatterElements<reduction="odd">(x, whole, x)', "odd"),
            ("DFT(x)", "last axis of 1 or 2"),
            ("Attention(x, x, x)", "number of heads"),
            ("Attention<q_num_heads=3, kv_num_heads=3>(x, x, x)", "among its heads"),
            ("Attention<q_num_heads=1, kv_num_heads=2>(x, x, x)", "queries' heads"),
            ("RandomNormalLike(whole)", "only floats"),
            ("BitShift(whole, whole)", "direction"),
            ("BitwiseAnd(x, x)", "cannot take f32"),
            ("BitwiseNot(x)", "cannot take f32"),
            ("IsInf(whole)", "floats"),
            ("Asin(whole)", "cannot take s32"),
            ("NonMaxSuppression(x, x)", "number of its boxes"),
            ("SequenceAt(x, one)", "not a sequence"),
        ):
            with self.subTest(call):
                model = model_of(f"{ports} => (y) {{ y = {call} }}", 24, **constants)
                self.assert_refused(model, ['node "y"', phrase])

    def test_loops_and_branches_that_have_no_one_shape_or_type(self):
        ports = "(float[4] x, int64 n, bool c)"
        loop = "Loop<body = b (int64 i, bool go, v) => (on, w) { on = Identity(go) %s }>"
        grows = loop % "w = Concat<axis=0>(v, x)"
        branch = "If<then_branch = t () => (p) { p = Neg(x) }, else_branch = e () => (q) { %s }>(c)"
        scan = "Scan<num_scan_inputs=1, body = b (v) => (w) { w = Neg(v) }>(n, x)"
        for call, opset, phrase in (
            (f'{grows}(n, "", x)', 21, "between trips, whose number is not fixed"),
            (f'{grows}(many, "", x)', 21, "limit of 4096 trips"),
            (loop % "w = Cast<to=6>(v)" + '(n, "", x)', 21, "changes its type"),
            (branch % "q = Cast<to=6>(x)", 21, "different types"),
            (branch % "q = Flatten(x)", 21, "numbers of tensors or of axes"),
            (branch % "q = Det(x)", 21, 'Det node "q"'),
            (scan, 8, "sequence_lens"),
        ):
            with self.subTest(phrase):
                model = model_of(f"{ports} => (y) {{ y = {call} }}", opset, many=5000)
                self.assert_refused(model, ['node "y"', phrase])

    def test_a_cycle(self):
        self.assert_refused(model_of(f"{VECTOR} {{ a = Add(x, y) y = Relu(a) }}"), ["cycle", '"a"'])

    def test_a_missing_tensor(self):
        self.assert_refused(model_of(f"{VECTOR} {{ y = Add(x, ghost) }}"), ['"y"', '"ghost"'])

    def test_sizes_that_disagree(self):
        self.assert_refused(
            model_of(f"{VECTOR} {{ y = Add(x, k) }}", k=floats(3)), ['Add node "y"', "3", "4"]
        )

    def test_a_constant_too_large_to_fold(self):
        model = model_of(
            f"""{VECTOR} {{ k = ConstantOfShape(s) e = Exp(k)
            t = ReduceSum <keepdims = 0> (e) y = Add(x, t) }}""",
            s=np.array([1 << 20, 1 << 20]),
        )
        self.assert_refused(model, ['"k"', "at most 2147483647"])

    def test_constants_that_together_are_too_large_to_fold(self):
        body = " ".join(f"k{i} = ConstantOfShape<value=float[1] {{{i}}}>(s)" for i in range(12))
        parts = ", ".join(f"k{i}" for i in range(12))
        model = model_of(f"(float[1] x) => (y) {{ {body} y = Sum(x, {parts}) }}", s=[1 << 26])
        with Workspace() as work:
            # Not one of them fits in this memory, beside the tool.
            limit = functools.partial(resource.setrlimit, resource.RLIMIT_DATA, (1 << 28, 1 << 28))
            message = work.convc("compile", model, "-o", "out", status=2, preexec_fn=limit)
        self.assertIn('"k8": folding the model', message)

    def test_attributes_and_inputs_that_the_operator_does_not_have(self):
        for call, phrase in (
            ("Gemm<alpha=2>(x, x)", "alpha has the type INT, but must be FLOAT"),
            ("Softmax<axis=1.0>(x)", "axis has the type FLOAT, but must be INT"),
            ("MaxPool<kernel_shape=[2], stride=[2]>(x)", 'no attribute "stride"; it has auto_pad'),
            ("ReduceMean<axes=[1]>(x)", 'no attribute "axes" in opset 21'),
            ("Relu<alpha=0.1>(x)", "it has none"),
            ("Elu<alpha=0.1, alpha=0.2>(x)", "twice"),
            ("Range(x, x)", "2 inputs, but the operator takes at least 3"),
            ("Add(x, x, x)", "3 inputs, but the operator takes at most 2"),
        ):
            with self.subTest(call):
                model = model_of(f"(float[4, 4] x) => (y) {{ y = {call} }}")
                self.assert_refused(model, ['node "y"', phrase])

    def test_the_attributes_are_those_that_onnx_defines(self):
        nodes = [
            (schema, helper.make_node(schema.name, [], [f"{schema.name}.{name}"], name=name))
            for schema in onnx.defs.get_all_schemas_with_history()
            if schema.name in documented_operators() and not schema.domain
            for name in schema.attributes
        ]
        for opset in (7, 10, 11, 13, 17, 18, 21, 23, onnx.defs.onnx_opset_version()):
            model = model_of("(float[4] x) => (y) { y = Det(x) }", opset)
            for schema, node in nodes:
                if schema.since_version > opset or schema.name == "Constant":
                    continue
                if onnx.defs.get_schema(schema.name, opset).since_version == schema.since_version:
                    added = model.graph.node.add(op_type=node.op_type, output=node.output)
                    added.input.extend(["x"] * schema.min_input)
                    added.attribute.add(
                        name=node.name, type=schema.attributes[node.name].type.value
                    )
                    model.graph.output.add(name=node.output[0])
            with self.subTest(opset), Workspace() as work:
                self.assertGreater(len(model.graph.node), 50)
                # A refusal has only a screenful of the causes.
                onnx.save(model, work.path / "m.onnx")
                causes = work.call(TOOL, "info", "m.onnx")
                self.assertIn("this operator is not supported", causes)
                self.assertNotRegex(causes, "no attribute|has the type|operator takes")

    def test_kernels_have_their_attributes_and_opset_checked_too(self):
        text = "(float[1, 1, 8] x) => (y) { a = Conv%s(x, w) y = LeakyRelu%s(a) }"
        for attributes, opset, phrase in (
            (("<stride=[2]>", ""), 21, '"stride"'),
            (("", "<alpha=1>"), 21, "must be FLOAT"),
            (("", ""), 99, "opset 99"),
        ):
            with self.subTest(phrase), Workspace() as work:
                onnx.save(
                    model_of(text % attributes, opset, w=floats(1, 1, 3)), work.path / "m.onnx"
                )
                self.assertIn(phrase, work.call(TOOL, "import", "m.onnx", "-o", "out", status=2))

    def test_an_opset_that_is_too_new(self):
        self.assert_refused(model_of(f"{VECTOR} {{ y = Relu(x) }}", 99), ["opset 99", "is 29"])

    def test_a_huge_dilation(self):
        attributes = f"dilations=[{2**29}], pads=[{2**29}, {2**29}]"
        text = f"(float[1, 16, 64] x) => (y) {{ y = Conv<{attributes}>(x, w) }}"
        self.assert_refused(model_of(text, w=floats(16, 16, 3)), ['"y"', "dilation", "2^20"])

    def test_too_many_nodes(self):
        model = model_of(f"{VECTOR} {{ y = Relu(t100000) }}")
        model.graph.node.extend(
            helper.make_node("Neg", [f"t{i - 1}" if i else "x"], [f"t{i}"]) for i in range(100001)
        )
        self.assert_refused(model, ["100000 nodes"])

    def test_flags_that_do_not_fit_the_model(self):
        model = model_of(f"{VECTOR} {{ y = Relu(x) }}")
        for flags, phrase in (
            (["--shape", "z=4"], '"z"'),
            (["--shape", "x=4,4"], "axes"),
            (["--shape", "x=-2"], "from 0"),
            (["--typical", "x=0"], "from 1"),
            (["--to", "nowhere"], '"nowhere"'),
            (["--pack", "later"], "load or build"),
        ):
            with self.subTest(flags=flags):
                self.assert_refused(model, [phrase], *flags)
