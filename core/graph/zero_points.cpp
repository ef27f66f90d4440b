#include "core/graph/zero_points.h"

#include <algorithm>

#include "core/graph/rewrites.h"

namespace convc::ir {
namespace {

int centre_of(DType type) {
  return lowest_of(type) + 128;
}

bool can_be_centred(const Convolution& layer) {
  const Problem& p = layer.problem;
  const std::vector<int>& zero_points = p.quantization.weight_zero_points;
  const Formulas parts = parts_of({layer.finish});
  const auto loads = std::count_if(parts.begin(), parts.end(), std::mem_fn(&Formula::is_load));
  return is_quantized(p.dtype) && !layer.requantizes && p.groups == 1 && p.out_channels > 1 &&
         static_cast<std::size_t>(loads) + 2 <= kMostLoadedValues &&
         std::any_of(zero_points.begin(), zero_points.end(),
                     [&](int zero_point) { return zero_point != centre_of(p.weights_dtype); });
}

Problem summing_input(Problem problem) {
  problem.out_channels = 1;
  problem.bias = false;
  problem.weights_dtype = DType::S8;
  problem.quantization.weight_zero_points = {0};
  return problem;
}

Node input_sums(Graph& graph, const Node& node) {
  Convolution layer = *node.as<Convolution>();
  layer.problem = summing_input(layer.problem);
  Array ones = Array::zeros(DType::S8, as_vector(layer.problem.weights_sizes()));
  std::fill(ones.bytes.begin(), ones.bytes.end(), std::byte{1});
  Value sums{graph.values[layer.input].name + ".sums", DType::S32, graph.values[node.output].shape};
  sums.shape[layer.output_axes[kChannels]] = 1;
  layer.weights = graph.add_constant("ones", std::move(ones));
  layer.bias = kNoValue;
  layer.finish = total(DType::S32);
  return {layer, graph.add_value(sums), {node.origins.front()}};
}

Formula distances_to_centre(Graph& graph, const Convolution& layer) {
  const std::vector<int>& zero_points = layer.problem.quantization.weight_zero_points;
  Array distances = Array::zeros(DType::S32, {static_cast<std::int64_t>(zero_points.size())});
  for (std::int64_t c = 0; c < distances.count(); ++c)
    distances.set(c, centre_of(layer.problem.weights_dtype) - zero_points[c]);
  return graph.element(graph.add_constant("distances", std::move(distances)),
                       {index(layer.output_axes[kChannels])});
}

}  // namespace

void centre_weights(Graph& graph, const CentringTest& is_worthwhile) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    auto* layer = std::get_if<Convolution>(&node.primitive);
    if (layer != nullptr && can_be_centred(*layer)) {
      Problem centred = layer->problem;
      centred.quantization.weight_zero_points = {centre_of(centred.weights_dtype)};
      if (is_worthwhile(node.origins.front(), layer->problem, centred, summing_input(centred))) {
        nodes.push_back(input_sums(graph, node));
        const Formula correction =
            distances_to_centre(graph, *layer) * graph.element(nodes.back().output);
        layer->finish = transform(layer->finish, [&](Formula part) {
          return part.is(Operation::Total) ? part + correction : part;
        });
        layer->problem = centred;
      }
    }
    nodes.push_back(std::move(node));
  }
  graph.nodes = std::move(nodes);
}

}  // namespace convc::ir
