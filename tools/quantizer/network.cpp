#include "tools/quantizer/network.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "frontends/operators/model/ports.h"
#include "tools/quantizer/upgrade.h"

namespace convc::quantizer {
namespace {

Translation translation_of(const SourceModel& model, const ImportOptions& options) {
  const ModelPart part = part_between(model, {}, {});
  InnerTensors inner(model);
  return translate(model, part, input_types(model, part, options, inner));
}

std::vector<Window> windows_of(const SourceNode& node, const Sizes& sizes) {
  const std::size_t axes = sizes.size() - 2;
  const Sizes strides = node.get("strides", Sizes(axes, 1));
  const Sizes dilations = node.get("dilations", Sizes(axes, 1));
  const Sizes pads = node.get("pads", Sizes(2 * axes));
  const bool is_same = node.get<std::string>("auto_pad").rfind("SAME", 0) == 0;
  const auto at = [](const Sizes& list, std::size_t i, std::int64_t fallback) {
    return i < list.size() ? list[i] : fallback;
  };
  std::vector<Window> windows;
  for (std::size_t i = 0; i < axes; ++i) {
    const std::int64_t reach = (sizes[i + 2] - 1) * at(dilations, i, 1);
    windows.push_back({sizes[i + 2], at(strides, i, 1), at(dilations, i, 1),
                       is_same ? reach / 2 : at(pads, i, 0),
                       is_same ? reach - reach / 2 : at(pads, axes + i, 0)});
  }
  return windows;
}

int image_axes_of(const Layer& layer) {
  return static_cast<int>(layer.weights.sizes.size()) - 2;
}

class Survey {
 public:
  Survey(Network& network, const Translation& translation)
      : n_(network), model_(network.model), known_(translation) {}

  void run() {
    // What follows from an input's sizes may be a constant here, but is none in the file.
    for (const DeclaredTensor& input : model_.inputs) varying_.insert(input.name);
    for (const SourceNode& node : model_.nodes()) {
      const Names read = node.tensors_read();
      if (std::any_of(read.begin(), read.end(), [&](auto& each) { return varying_.count(each); }))
        varying_.insert(node.outputs.begin(), node.outputs.end());
    }
    std::map<std::string, std::vector<int>> sharing;
    for (const SourceNode& node : model_.nodes()) {
      std::optional<Layer> layer = as_layer(node);
      if (!layer) continue;
      const Weights& w = layer->weights;
      const int number = n_.layer_of[&node] = static_cast<int>(n_.layers.size());
      sharing[fmt::format("{} {} {} {} {}",
                          known_.tensors.at(node.inputs[node.op == "Gather" ? 0 : 1]),
                          w.inputs_first, w.groups, node.get("alpha", 1.0F), node.op == "Gather")]
          .push_back(number);
      n_.layers.push_back(std::move(*layer));
    }
    for (const auto& [key, sharers] : sharing) {
      for (const int number : sharers) {
        n_.layers[number].first_sharer = sharers[0];
        n_.layers[number].sharers = static_cast<int>(sharers.size());
      }
    }
    for (Layer& layer : n_.layers) {
      if (layer.node->op == "Gather") continue;
      while (take_in_reader(layer)) {
      }
      join_site(layer);
    }
    const std::set<std::string> unpooled = unpooled_tensors();
    for (Site& site : n_.sites) {
      site.is_pooled = unpooled.count(site.tensor) == 0;
      find_other_readers(site);
      find_source(site);
    }
  }

 private:
  [[nodiscard]] std::set<std::string> unpooled_tensors() const {
    std::set<std::string> found;
    for (const DeclaredTensor& output : model_.outputs) found.insert(output.name);
    for (auto node = model_.nodes().rbegin(); node != model_.nodes().rend(); ++node) {
      const auto is_found = [&](const std::string& tensor) { return found.count(tensor) > 0; };
      if (node->op == "GlobalAveragePool" || node->op == "ReduceMean" ||
          std::none_of(node->outputs.begin(), node->outputs.end(), is_found))
        continue;
      for (const std::string& tensor : node->tensors_read()) found.insert(tensor);
    }
    return found;
  }

  // Null unless it is finite F32 in the file.
  [[nodiscard]] const Array* constant(const std::string& tensor) const {
    if (varying_.count(tensor) > 0 || known_.type_in_model(tensor) != ElementType::F32)
      return nullptr;
    const Array* array = known_.builder.constant(known_.tensors.at(tensor));
    return array != nullptr && array->count() > 0 && is_finite(*array) ? array : nullptr;
  }

  [[nodiscard]] int rank_of(const std::string& tensor) const {
    return known_.builder.rank(known_.tensors.at(tensor));
  }

  // Of a constant that is broadcast along all axes of the layer's result but the channels.
  [[nodiscard]] std::optional<Floats> per_output(const std::string& tensor, const Layer& layer,
                                                 int axes_after) const {
    const Array* array = constant(tensor);
    const std::int64_t outputs = layer.weights.outputs();
    if (array == nullptr) return std::nullopt;
    const int rank = static_cast<int>(array->sizes.size());
    if (rank > rank_of(layer.output)) return std::nullopt;
    if (array->count() == 1) return Floats(outputs, static_cast<float>(array->get(0)));
    if (array->count() != outputs || rank <= axes_after ||
        array->sizes[rank - 1 - axes_after] != outputs)
      return std::nullopt;
    return floats_of(*array);
  }

  [[nodiscard]] std::optional<Layer> as_layer(const SourceNode& node) const {
    const bool is_table = is_op(&node, "Gather") && node.integer("axis", 0) == 0;
    const bool is_product =
        is_op(&node, "MatMul") || (is_op(&node, "Gemm") && node.integer("transA", 0) == 0);
    if ((!is_table && !is_product && !is_convolution(node)) ||
        varying_.count(node.input(is_table ? 1 : 0)) == 0)
      return std::nullopt;
    const Array* stored = constant(node.inputs[is_table ? 0 : 1]);
    if (stored == nullptr || (!is_convolution(node) && stored->sizes.size() != 2))
      return std::nullopt;

    Layer layer{&node, node.outputs[0], {stored->sizes}};
    Weights& w = layer.weights;
    const std::int64_t taps = stored->count() / w.sizes[0] / w.sizes[1];
    w.groups = node.integer("group", 1);
    w.inputs_first = node.op == "ConvTranspose" || (is_product && node.integer("transB", 0) == 0);
    (w.inputs_first ? w.columns : w.rows) = w.sizes[0] / w.groups;
    (w.inputs_first ? w.rows : w.columns) = w.sizes[1] * taps;
    (w.inputs_first ? w.row_taps : w.column_taps) = taps;
    w.set_from_file(floats_of(*stored));
    layer.windows = windows_of(node, w.sizes);
    if (w.inputs_first) {
      for (const Window& window : std::exchange(layer.windows, {}))
        layer.share_of_taps /= static_cast<double>(window.stride);
    }
    if (const float alpha = node.get("alpha", 1.0F); alpha != 1)
      w = w.scaled(Floats(w.outputs(), alpha));
    if (node.input(2).empty()) return layer;
    const std::optional<Floats> bias = per_output(node.inputs[2], layer, 0);
    if (!bias) return std::nullopt;
    for (const float each : *bias) w.bias.push_back(each * node.get("beta", 1.0F));
    return layer;
  }

  // A batch norm, or the Add of a bias.
  bool take_in_reader(Layer& layer) {
    const std::vector<const SourceNode*> readers = model_.readers(layer.output);
    if (readers.size() != 1) return false;
    const SourceNode* next = readers[0];
    Weights& w = layer.weights;
    std::optional<Floats> shift;
    if (is_op(next, "Add")) {
      shift = per_output(next->inputs[next->inputs[0] == layer.output ? 1 : 0], layer,
                         image_axes_of(layer));
    } else if (is_op(next, "BatchNormalization") && next->outputs.size() == 1 &&
               layer.sharers == 1 && rank_of(layer.output) == image_axes_of(layer) + 2) {
      std::vector<Floats> terms;  // scale, shift, mean and variance
      for (int i = 1; i <= 4; ++i) {
        const std::optional<Floats> term = per_output(next->inputs[i], layer, 0);
        if (!term) return false;
        terms.push_back(*term);
      }
      for (std::int64_t c = 0; c < w.outputs(); ++c) {
        terms[0][c] /= std::sqrt(terms[3][c] + next->get("epsilon", 1e-5F));
        terms[1][c] -= terms[0][c] * terms[2][c];
        if (!std::isfinite(terms[1][c])) return false;
      }
      w = w.scaled(terms[0]);
      shift = terms[1];
    }
    if (!shift) return false;
    w.bias.resize(w.outputs());
    for (std::int64_t c = 0; c < w.outputs(); ++c) w.bias[c] += (*shift)[c];
    layer.output = next->outputs[0];
    n_.layer_of[next] = n_.layer_of.at(layer.node);
    return true;
  }

  void join_site(Layer& layer) {
    const auto [entry, is_new] =
        sites_.emplace(std::pair{layer.node->inputs[0], image_axes_of(layer)}, n_.sites.size());
    if (is_new) n_.sites.push_back({entry->first.first, entry->first.second});
    layer.site = entry->second;
    n_.sites[layer.site].layers.push_back(n_.layer_of.at(layer.node));
  }

  // Those that need the tensor's elements, with null for the model's own output.
  [[nodiscard]] std::vector<const SourceNode*> element_readers(const std::string& tensor) const {
    std::vector<const SourceNode*> readers = model_.readers(tensor);
    const auto takes_sizes = [](auto* node) { return is_op(node, "Shape") || is_op(node, "Size"); };
    readers.erase(std::remove_if(readers.begin(), readers.end(), takes_sizes), readers.end());
    return readers;
  }

  void find_other_readers(Site& site) const {
    for (const SourceNode* reader : element_readers(site.tensor)) {
      const auto layer = n_.layer_of.find(reader);
      if (layer != n_.layer_of.end()) {
        // A layer of another site takes another axis as the channels.
        site.stays_float |= std::count(site.layers.begin(), site.layers.end(), layer->second) == 0;
      } else if (reader == nullptr || !reader->subgraphs().empty()) {
        site.stays_float = true;
      } else {
        site.other_readers.insert(reader);
      }
    }
  }

  // Whether f(k x) is k f(x) for each channel's k of at least 1, as far as the grid reaches.
  bool passes_factors(const SourceNode& node, Site& site) const {
    if (is_op(&node, "MaxPool")) return site.image_axes > 0 && node.outputs.size() == 1;
    if (!is_op(&node, "Clip")) return is_op(&node, "Relu") || is_op(&node, "LeakyRelu");
    // An old Clip's limits have become constants that the translation has not seen.
    const auto limit = [&](int input) -> std::optional<double> {
      const auto stored = model_.stored.find(node.input(input));
      if (stored != model_.stored.end()) return stored->second.read().get(0);
      const Array* array = constant(node.input(input));
      return array != nullptr ? std::optional(array->get(0)) : std::nullopt;
    };
    const std::optional<double> top = node.input(2).empty() ? HUGE_VAL : limit(2);
    if (limit(1) != 0.0 || !top) return false;
    site.top = std::min(site.top, static_cast<float>(*top));
    return true;
  }

  void find_source(Site& site) const {
    for (const SourceNode* node = model_.producer(site.tensor); node != nullptr;
         node = model_.producer(node->inputs[0])) {
      if (const auto found = n_.layer_of.find(node); found != n_.layer_of.end()) {
        const Layer& layer = n_.layers[found->second];
        if (layer.site != kNone && layer.sharers == 1 && image_axes_of(layer) == site.image_axes &&
            layer.weights.scales() == layer.weights.outputs())
          site.source = found->second;
        return;
      }
      if (!passes_factors(*node, site) || element_readers(node->inputs[0]).size() != 1) return;
    }
  }

  Network& n_;
  const SourceModel& model_;
  const Translation& known_;
  std::set<std::string> varying_;
  std::map<std::pair<std::string, int>, int> sites_;
};

}  // namespace

Network::Network(const SourceModel& given, const ImportOptions& options)
    : Network(given, translation_of(given, options)) {}

Network::Network(const SourceModel& given, const Translation& translation)
    : model(upgraded(given, translation)) {
  Survey(*this, translation).run();
  if (!layers.empty()) return;
  const std::vector<const SourceNode*> nested = model.nested_nodes();
  if (!translation.halves.empty())
    throw InputError("its layers are in F16; quantize the F32 model that it was made from");
  throw InputError(fmt::format(
      "it has nothing to quantize: no Conv, ConvTranspose, Gemm or MatMul{} has constant, finite "
      "F32 weights",
      nested.size() > model.nodes().size() ? " outside its loops and branches" : ""));
}

void check_is_float(const SourceModel& model) {
  for (const SourceNode* node : model.nested_nodes()) {
    for (const char* mark : {"QuantizeL", "DequantizeL", "QLinear", "QGemm", "Integer"}) {
      if (node->op.find(mark) == std::string::npos) continue;
      throw InputError(fmt::format(
          "it is quantized already, since it has the {} node {:?}; quantize the float model that "
          "it was made from",
          escaped(node->op), node->label()));
    }
  }
}

std::string add_layer_node(Editor& editor, const Layer& layer, const std::string& input,
                           const std::string& weights, const std::string& bias,
                           const std::string& output, std::string* label) {
  SourceNode node = *layer.node;
  const bool adds_bias = node.op == "MatMul" && !bias.empty();
  if (output.empty()) node.name.clear();
  node.inputs = node.op == "Gather" ? Names{weights, input} : Names{input, weights};
  if (!bias.empty() && !adds_bias) node.inputs.push_back(bias);
  node.outputs = {adds_bias ? "" : output};
  if (node.op == "Gemm") node.attributes = {{"transB", node.integer("transB", 0)}};
  const std::string result = editor.add(std::move(node));
  if (label != nullptr) *label = editor.model.nodes().back().label();
  return adds_bias ? editor.add("Add", {result, bias}, {}, output) : result;
}

}  // namespace convc::quantizer
