#include "tools/quantizer/probe.h"

#include <algorithm>

namespace convc::quantizer {
namespace {

// By the cost model, so that the result does not depend on how busy the machine is.
constexpr double kHarmSeconds = 20, kLeastHarmSamples = 2, kMostHarmSamples = 12;

// The switches are each layer's input, then each layer's weights, then each site's sharing.
std::size_t switch_count(const Network& network) {
  return 2 * network.layers.size() + network.sites.size();
}

std::string add_rounding_error(Editor& e, const Site& site, const Grid& grid) {
  Floats inverses, steps, lowest, highest;
  for (std::int64_t c = 0; c < static_cast<std::int64_t>(grid.drift.size()); ++c) {
    const float step = steps.emplace_back(grid.scale / grid.factor(c));
    inverses.push_back(1 / step);
    lowest.push_back(step * static_cast<float>(-grid.zero_point));
    highest.push_back(step * static_cast<float>(255 - grid.zero_point));
  }
  // Lists, even of equal numbers, let sites of one size share their kernels.
  const auto with = [&](const char* op, const std::string& tensor, const Floats& numbers) {
    return e.add(op, {tensor, e.per_channel(numbers, site.image_axes)});
  };
  const std::string rounded =
      with("Mul", e.add("Round", {with("Mul", site.tensor, inverses)}), steps);
  return e.add("Sub", {with("Min", with("Max", rounded, lowest), highest), site.tensor});
}

SourceModel switched_model(const Network& network, const Calibration& calibration,
                           bool has_halves) {
  Editor e = network.editor();
  Names switches;
  while (switches.size() < switch_count(network))
    switches.push_back(e.add_input(e.new_name(), ElementType::F32, {}));
  const auto add_switched = [&](const std::string& tensor, const std::string& error,
                                std::size_t number, const std::string& output = {}) {
    return e.add("Add", {tensor, e.add("Mul", {error, switches[number]})}, {}, output);
  };
  const std::size_t layers = network.layers.size();
  std::map<std::pair<const SourceNode*, std::string>, std::string> shared;
  for (std::size_t i = 0; i < network.sites.size(); ++i) {
    const Site& site = network.sites[i];
    if (!site.can_share()) continue;
    const std::string tensor = add_switched(
        site.tensor, add_rounding_error(e, site, calibration.grids[i]), 2 * layers + i);
    for (const SourceNode* reader : site.other_readers) shared[{reader, site.tensor}] = tensor;
  }
  for (std::size_t i = 0; i < layers; ++i) {
    const Layer& layer = network.layers[i];
    const Weights& w = layer.weights;
    const ByteWeights& bytes = calibration.on_bytes[i];
    std::string input = layer.input(), bias, bias_error;
    Grid grid;
    if (layer.site != kNone) {
      const Site& site = network.sites[layer.site];
      grid = calibration.grids[layer.site];
      const std::string drift = e.per_channel(grid.drift, site.image_axes);
      input = add_switched(input, e.add("Sub", {add_rounding_error(e, site, grid), drift}), i);
      Floats shifts = bytes.bias;
      for (std::size_t c = 0; c < w.bias.size(); ++c) shifts[c] -= w.bias[c];
      bias_error = e.per_channel(shifts, 0);
      if (!w.bias.empty()) bias = e.per_channel(w.bias, 0);
    }
    const std::string errors =
        e.constant(array_of(w.in_file_order(bytes.errors(w, grid)), w.sizes));
    const std::string error = add_layer_node(e, layer, input, errors, bias_error);
    add_switched(add_layer_node(e, layer, input, add_float_weights(e, w, has_halves), bias), error,
                 layers + i, layer.output);
  }
  for (const SourceNode& given : network.model.nodes()) {
    if (network.layer_of.count(&given) > 0) continue;
    SourceNode node = given;
    for (std::string& input : node.inputs) {
      if (shared.count({&given, input}) > 0) input = shared.at({&given, input});
    }
    e.add(std::move(node));
  }
  if (has_halves) store_other_halves(network, e);
  return std::move(e.model);
}

}  // namespace

std::vector<const Sample*> some_of(const std::vector<const Sample*>& samples, std::size_t most) {
  std::vector<const Sample*> some(std::min(most, samples.size()));
  for (std::size_t i = 0; i < some.size(); ++i)
    some[i] = samples[(2 * i + 1) * samples.size() / (2 * some.size())];
  return some;
}

Probe::Probe(const Network& network, const Calibration& calibration, bool has_halves,
             const Workshop& workshop)
    : network_(network),
      calibration_(calibration),
      compiled_(switched_model(network, calibration, has_halves), workshop) {}

CompiledModel::Run Probe::run_with(const Sample& sample, const Floats& switches) const {
  CompiledModel::Run run{sample.inputs, sample.file};
  for (const float each : switches) run.inputs.push_back(array_of({each}, {}));
  return run;
}

// Without the input's factors the weights round otherwise, which this much of the error stands for.
float Probe::share_alone(std::size_t layer) const {
  const double noise = calibration_.on_bytes[layer].noise;
  return noise > 0 ? static_cast<float>(std::sqrt(calibration_.on_floats[layer].noise / noise)) : 1;
}

Harms Probe::harms(const std::vector<const Sample*>& given) const {
  const std::size_t layers = network_.layers.size(), none = switch_count(network_);
  std::vector<std::size_t> trials = {none};
  for (std::size_t i = 0; i < none; ++i) {
    if (i < layers ? network_.layers[i].site != kNone
                   : i < 2 * layers || network_.sites[i - 2 * layers].can_share())
      trials.push_back(i);
  }
  const double seconds = estimated_seconds(compiled_.plan()) * static_cast<double>(trials.size());
  const std::vector<const Sample*> samples =
      some_of(given, static_cast<std::size_t>(
                         std::clamp(kHarmSeconds / seconds, kLeastHarmSamples, kMostHarmSamples)));
  std::vector<Errors> all(none, Errors(network_.model.outputs.size()));
  Arrays unrounded;
  compiled_.run_each(
      "measuring each layer's harm", static_cast<int>(trials.size() * samples.size()),
      [&](int run) {
        Floats switches(none);
        if (const std::size_t on = trials[run % trials.size()]; on != none) switches[on] = 1;
        return run_with(*samples[run / trials.size()], switches);
      },
      [&](int run, Arrays outputs) {
        const std::size_t on = trials[run % trials.size()];
        if (on != none) return add_distances(outputs, unrounded, samples.size(), all[on]);
        unrounded = std::move(outputs);
      });
  const auto inputs_end = all.begin() + static_cast<std::ptrdiff_t>(layers);
  const auto weights_end = inputs_end + static_cast<std::ptrdiff_t>(layers);
  Harms harms{{all.begin(), inputs_end},
              {inputs_end, weights_end},
              {inputs_end, weights_end},
              {weights_end, all.end()}};
  for (std::size_t i = 0; i < layers; ++i) {
    for (double& error : harms.weights_alone[i]) error *= share_alone(i);
  }
  return harms;
}

Errors Probe::errors(const Choice& choice, const std::vector<const Sample*>& samples) const {
  const std::size_t layers = network_.layers.size();
  Floats switches(2 * layers);
  for (std::size_t i = 0; i < layers; ++i) {
    if (choice.forms[i] == Form::Bytes) switches[i] = switches[layers + i] = 1;
    if (choice.forms[i] == Form::ByteWeights) switches[layers + i] = share_alone(i);
    if (choice.forms[i] == Form::HalfWeights) switches[layers + i] = kHarmOfHalves * share_alone(i);
  }
  for (const bool shares : choice.shares_bytes) switches.push_back(shares ? 1 : 0);
  Errors means;
  compiled_.run_each(
      nullptr, static_cast<int>(samples.size()),
      [&](int i) { return run_with(*samples[i], switches); },
      [&](int i, const Arrays& outputs) {
        add_distances(outputs, samples[i]->expected, samples.size(), means);
      });
  return means;
}

}  // namespace convc::quantizer
