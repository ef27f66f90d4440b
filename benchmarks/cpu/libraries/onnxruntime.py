"""ONNX Runtime's CPU provider, with every graph optimization and its inputs and outputs bound."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import onnxruntime

from ...contest.timing import Call
from ...contest.workload import Array
from ...layers.workload import LayerWork
from . import Library, answer, call_of

AS_IT_IS = {"graph_optimization_level": onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL}
# Long enough to span the gap between calls, without a long wait before the next library.
BRIEF_SPIN = ("session.intra_op.spin_duration_us", "2000")


class Session:
    def __init__(
        self, path: Path, threads: int, *entries: tuple[str, str], **fields: object
    ) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3  # errors only
        for entry in entries:
            options.add_session_config_entry(*entry)
        for name, value in fields.items():
            setattr(options, name, value)
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def bind(self, inputs: dict[str, Array]) -> None:
        self.inputs, self.binding = inputs, self.session.io_binding()
        for name, array in inputs.items():
            self.binding.bind_cpu_input(name, array)
        for output in self.session.get_outputs():
            self.binding.bind_output(output.name)

    def run(self) -> None:
        self.session.run_with_iobinding(self.binding)

    def outputs(self) -> list[Array]:
        return list(self.binding.copy_outputs_to_cpu())


class Adapter(Library):
    version = str(onnxruntime.__version__)
    session = Session

    def layer_calls(self, work: LayerWork, threads: int, cleanup: ExitStack) -> Iterator[Call]:
        """The optimiser wraps most convolutions in conversions to and from a blocked layout, which
        cancel between the layers of a real network. Those nodes run by themselves, untimed."""
        import onnx  # which must not count as this library's memory

        from ...layers.one_node import as_model, save

        def convert(nodes: Sequence[Any], array: Array) -> Array:
            if not nodes:
                return array
            path, inputs = save(nodes, array, [], work.scratch / "conversion.onnx")
            return answer(Session(path, 1, **AS_IT_IS), inputs)[0]

        for form in (*["1D"] * work.layer.one_dimensional, "nchw"):
            path, inputs = as_model(work, form)
            yield call_of(Session(path, threads, BRIEF_SPIN, **AS_IT_IS), inputs, form)
        Session(path, 1, optimized_model_filepath=str(optimized := work.scratch / "optimized.onnx"))
        graph = onnx.load(optimized).graph
        if len(nodes := list(graph.node)) > 1:
            timed = next(i for i, node in enumerate(nodes) if node.op_type.startswith("Conv"))
            source = convert(nodes[:timed], inputs["x"])
            path, inputs = save([nodes[timed]], source, graph.initializer, optimized)
            session = Session(path, threads, BRIEF_SPIN, **AS_IT_IS)
            call = call_of(session, inputs, "nchwc")
            call.outputs = lambda: [convert(nodes[timed + 1 :], *session.outputs())]
            yield call
