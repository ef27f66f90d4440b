#include "compiler/plan/model_plan.h"
#include "core/graph/layer_graph.h"
#include "runtime/src/layer/layer.h"

namespace convc {

ModelPlan plan_layer(const Problem& problem, const std::vector<Plan>& plans) {
  ModelPlan plan{problem.name, {}, ir::graph_of_layer(problem), {}, {}, {}, {{0, 1, 0, 0}}, {}, {}};
  plan.takes_strides = true;
  for (const Plan& each : plans) plan.variants.push_back(each.schedule);
  plan.target.schedules = plan.variants;
  plan.buffers = {{Buffer::Kind::Input, 0, problem.dtype, 0},
                  {Buffer::Kind::Input, 1, problem.dtype, 0},
                  {Buffer::Kind::Output, 0, problem.dtype, 0}};

  ir::Graph& graph = plan.graph;
  const ir::Node& node = graph.nodes.front();
  const ir::ImageAxes& axes = node.as<ir::Convolution>()->input_axes;
  const auto first_symbol = static_cast<int>(graph.typical.size());
  graph.typical.resize(first_symbol + CONVC_RT_IMAGES * CONVC_RT_SLOTS_PER_IMAGE, 1);
  const auto access = [&](int image, ir::ValueId value) {
    Access given{value, {image, 0, {}}, {}, {axes.begin(), axes.end()}};
    for (int axis = 0; axis < 4; ++axis) {
      const int symbol = first_symbol + image * CONVC_RT_SLOTS_PER_IMAGE + axis;
      given.shape.push_back(ir::Dim::symbol(symbol));
      given.place.strides.push_back(ir::Dim::symbol(symbol + 4));
    }
    given.shape[axes[ir::kChannels]] = graph.values[value].shape[axes[ir::kChannels]];
    if (problem.layout == Layout::NHWC) given.place.strides[axes[ir::kChannels]] = 1;
    return given;
  };
  // The schedule sees the layer as the user gave it, with its layout, residual and activation.
  ModelStep step{node,
                 {access(CONVC_RT_INPUT, graph.inputs[0].value)},
                 access(CONVC_RT_OUTPUT, node.output),
                 problem,
                 plans};
  if (problem.residual) step.reads.push_back(access(CONVC_RT_RESIDUAL, graph.inputs[1].value));
  plan.steps = {step};
  return plan;
}

}  // namespace convc
