#include "tools/quantizer/qdq.h"

#include <algorithm>

namespace convc::quantizer {
namespace {

// Fewer weights would not pay for their Cast. Other constants may be coordinates, which want their
// digits, so only large ones are worth the risk.
constexpr std::size_t kLeastHalfWeights = 64;
constexpr std::int64_t kLeastHalfConstant = 4096;

std::string add_widened(Editor& e, const Floats& halves, const Sizes& sizes,
                        const std::string& name = {}) {
  return e.add("Cast", {e.constant(array_of(halves, sizes), ElementType::F16)},
               {{"to", static_cast<std::int64_t>(ElementType::F32)}}, name);
}

Floats times(Floats numbers, const Floats& factors) {
  for (std::size_t i = 0; i < std::min(numbers.size(), factors.size()); ++i)
    numbers[i] *= factors[i];
  return numbers;
}

class QdqWriter {
 public:
  QdqWriter(const Network& network, const Calibration& calibration, const Choice& choice)
      : n_(network), calibration_(calibration), choice_(choice), e_(network.editor()) {}

  QdqModel run() {
    for (int i = 0; i < static_cast<int>(n_.sites.size()); ++i) {
      if (choice_.byte_readers(n_.sites[i]) > 0) convert(i);
    }
    std::vector<bool> is_half;
    for (int i = 0; i < static_cast<int>(n_.layers.size()); ++i) is_half.push_back(add_layer(i));
    for (const SourceNode& given : n_.model.nodes()) {
      if (n_.layer_of.count(&given) > 0) continue;
      SourceNode node = given;
      for (std::string& input : node.inputs) {
        const auto restored = restored_.find({&given, input});
        if (restored != restored_.end()) input = restored->second;
      }
      e_.add(std::move(node));
    }
    if (choice_.has_halves) store_other_halves(n_, e_);
    return {std::move(e_.model), layers_, sites_, is_half};
  }

 private:
  // A layer before the site takes its factors if no reader needs the tensor as it was.
  void convert(int number) {
    const Site& site = n_.sites[number];
    const Grid& grid = calibration_.grids[number];
    const bool shares = choice_.shares_bytes[number];
    const auto add = [&](const char* op, const Names& inputs) {
      return sites_.emplace(e_.add(op, inputs), number).first->first;
    };
    const bool is_only_bytes = choice_.byte_readers(site) == static_cast<int>(site.layers.size()) &&
                               !site.stays_float && (shares || site.other_readers.empty());
    const bool hides_clip =
        std::isinf(site.top) || (grid.zero_point == 0 && 255 * grid.scale <= site.top * 1.0001F);
    std::string tensor = site.tensor;
    if (is_only_bytes && site.source != kNone && hides_clip) {
      output_factors_[site.source] = grid.factors;
    } else if (!grid.factors.empty()) {
      tensor = add("Mul", {tensor, e_.per_channel(grid.factors, site.image_axes)});
    }
    Array zero = Array::zeros(DType::U8, {});
    zero.set(0, grid.zero_point);
    const std::string scale = e_.constant(array_of({grid.scale}, {})), point = e_.constant(zero);
    tensor = bytes_[number] =
        add("DequantizeLinear", {add("QuantizeLinear", {tensor, scale, point}), scale, point});
    if (!shares || site.other_readers.empty()) return;
    Floats inverses = grid.factors;
    for (float& factor : inverses) factor = 1 / factor;
    if (!inverses.empty()) tensor = add("Mul", {tensor, e_.per_channel(inverses, site.image_axes)});
    for (const SourceNode* reader : site.other_readers) restored_[{reader, site.tensor}] = tensor;
  }

  // Gives whether its weights are in F16.
  bool add_layer(int number) {
    const Layer& layer = n_.layers[number];
    const Weights& w = layer.weights;
    const Form form = choice_.forms[number];
    const Floats& factors = output_factors_[number];
    std::string& weights = weights_[{layer.first_sharer, std::min(form, Form::ByteWeights)}];
    std::string bias;
    if (form < Form::ByteWeights) {
      const bool wants_half = choice_.has_halves || form == Form::HalfWeights;
      if (weights.empty())
        weights = add_float_weights(e_, factors.empty() ? w : w.scaled(factors), wants_half);
      if (!w.bias.empty()) bias = e_.per_channel(times(w.bias, factors), 0);
    } else {
      const ByteWeights& bytes =
          (form == Form::Bytes ? calibration_.on_bytes : calibration_.on_floats)[number];
      const Floats scales = times(bytes.scales, factors);
      if (weights.empty()) weights = add_byte_weights(w, bytes, scales);
      if (form == Form::Bytes) {
        const Grid& grid = calibration_.grids[layer.site];
        bias = add_bias_of_sum(
            layer, times(without_drift(w, bytes.bias, grid, layer.share_of_taps), factors), scales,
            grid.scale);
      } else if (!bytes.bias.empty()) {
        bias = e_.per_channel(times(bytes.bias, factors), 0);
      }
    }
    std::string label;
    add_layer_node(e_, layer, form == Form::Bytes ? bytes_.at(layer.site) : layer.input(), weights,
                   bias, layer.output, &label);
    layers_[label] = number;
    return is_op(e_.model.producer(weights), "Cast");
  }

  std::string add_byte_weights(const Weights& w, const ByteWeights& bytes, const Floats& scales) {
    std::string& zeros = zeros_[w.scales()];
    if (zeros.empty()) zeros = e_.constant(Array::zeros(DType::S8, {w.scales()}));
    return e_.add("DequantizeLinear",
                  {e_.constant(w.in_file_order(bytes.steps)), e_.per_channel(scales, 0), zeros},
                  {{"axis", std::int64_t{w.inputs_first ? 1 : 0}}});
  }

  // In steps of the layer's integer sum, as other runtimes want it, where it fits.
  std::string add_bias_of_sum(const Layer& layer, const Floats& bias, const Floats& weight_scales,
                              float input_scale) {
    Array steps = Array::zeros(DType::S32, {static_cast<std::int64_t>(bias.size())});
    Floats scales;
    for (std::size_t i = 0; i < bias.size(); ++i) {
      scales.push_back(input_scale * weight_scales[i % weight_scales.size()]);
      if (layer.node->op == "MatMul" || !(std::abs(bias[i] / scales[i]) < 0x1p30F))
        return e_.per_channel(bias, 0);
      steps.set(static_cast<std::int64_t>(i), bias[i] / scales[i]);
    }
    return e_.add("DequantizeLinear", {e_.constant(steps), e_.per_channel(scales, 0)},
                  {{"axis", std::int64_t{0}}});
  }

  const Network& n_;
  const Calibration& calibration_;
  const Choice& choice_;
  Editor e_;
  std::map<std::string, int> layers_, sites_;
  std::map<int, std::string> bytes_;  // each site's, dequantized
  std::map<std::pair<const SourceNode*, std::string>, std::string> restored_;
  std::map<int, Floats> output_factors_;
  std::map<std::pair<int, Form>, std::string> weights_;
  std::map<std::int64_t, std::string> zeros_;
};

}  // namespace

Choice::Choice(const Network& network, Form form, bool halves)
    : shares_bytes(network.sites.size()), has_halves(halves) {
  for (const Layer& layer : network.layers)
    forms.push_back(layer.site == kNone ? std::min(form, Form::ByteWeights) : form);
}

int Choice::byte_readers(const Site& site) const {
  return static_cast<int>(std::count_if(site.layers.begin(), site.layers.end(),
                                        [&](int layer) { return forms[layer] == Form::Bytes; }));
}

QdqModel qdq_model(const Network& network, const Calibration& calibration, const Choice& choice) {
  return QdqWriter(network, calibration, choice).run();
}

std::string add_float_weights(Editor& editor, const Weights& weights, bool wants_half) {
  const Floats stored = weights.in_file_order(weights.values);
  const std::optional<Floats> halves =
      wants_half && stored.size() >= kLeastHalfWeights ? rounded_to_half(stored) : std::nullopt;
  return halves ? add_widened(editor, *halves, weights.sizes)
                : editor.constant(array_of(stored, weights.sizes));
}

void store_other_halves(const Network& network, Editor& editor) {
  std::set<std::string> read;
  for (const SourceNode* node : part_between(editor.model, {}, {}).nodes) {
    for (const std::string& tensor : node->tensors_read()) read.insert(tensor);
  }
  for (const auto& [name, tensor] : network.model.stored) {
    if (tensor.type != ElementType::F32 || read.count(name) == 0 ||
        editor.model.producer(name) != nullptr ||
        Array{DType::F32, tensor.sizes, {}}.count() < kLeastHalfConstant)
      continue;
    const std::optional<Floats> halves = rounded_to_half(floats_of(tensor.read()));
    if (!halves) continue;
    editor.model.stored.erase(name);
    add_widened(editor, *halves, tensor.sizes, name);
  }
}

}  // namespace convc::quantizer
