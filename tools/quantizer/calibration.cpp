#include "tools/quantizer/calibration.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace convc::quantizer {
namespace {

// Each site is a further output, with its channels last, as convc has them anyway.
SourceModel with_sites_shown(const Network& network) {
  Editor editor = network.editor();
  for (const SourceNode& node : network.model.nodes()) editor.add(node);
  for (const Site& site : network.sites) {
    Sizes order(site.image_axes + 2);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    editor.model.outputs.push_back(
        {site.image_axes == 0 ? editor.add("Identity", {site.tensor})
                              : editor.add("Transpose", {site.tensor}, {{"perm", order}})});
  }
  return std::move(editor.model);
}

}  // namespace

Calibration calibrate(const Network& network, std::vector<Sample>& samples,
                      const Workshop& workshop) {
  const auto count = static_cast<int>(std::count_if(
      samples.begin(), samples.end(), [](const Sample& each) { return !each.is_held_back; }));
  std::vector<Distribution> distributions;
  std::map<int, Moments> moments;
  for (const Site& site : network.sites) {
    distributions.emplace_back(network.layers[site.layers[0]].weights.inputs(), count);
    for (const int number : site.layers) {
      const Layer& layer = network.layers[number];
      moments.try_emplace(number, layer.weights, layer.windows, layer.share_of_taps, count);
    }
  }
  const std::size_t outputs = network.model.outputs.size();
  const auto observe = [&](int number, Arrays results) {
    Sample& sample = samples[number];
    for (std::size_t i = 0; i < network.sites.size(); ++i) {
      const Array& tensor = results[outputs + i];
      if (!is_finite(tensor)) {
        throw InputError(fmt::format("{}: it makes the model's tensor {:?} not finite", sample.file,
                                     network.sites[i].tensor));
      }
      if (sample.is_held_back) continue;
      distributions[i].add(tensor);
      for (const int layer : network.sites[i].layers) moments.at(layer).add(tensor);
    }
    results.resize(outputs);
    sample.expected = std::move(results);
  };
  CompiledModel(with_sites_shown(network), workshop)
      .run_each(
          "calibrating", static_cast<int>(samples.size()),
          [&](int i) {
            return CompiledModel::Run{samples[i].inputs, samples[i].file};
          },
          observe);

  Calibration result{std::vector<Grid>(network.sites.size()), {}, {}};
  for (const Layer& layer : network.layers) {
    const auto number = static_cast<int>(result.on_bytes.size());
    workshop.on_progress("rounding weights", number + 1, static_cast<int>(network.layers.size()));
    if (layer.site == kNone) {
      result.on_floats.push_back(result.on_bytes.emplace_back(nearest_bytes(layer.weights)));
      continue;
    }
    const Site& site = network.sites[layer.site];
    Grid& grid = result.grids[layer.site];
    if (number == site.layers[0]) {
      std::vector<const Weights*> readers;
      bool equalises = true;
      for (const int reader : site.layers) {
        readers.push_back(&network.layers[reader].weights);
        equalises = equalises && network.layers[reader].sharers == 1;
      }
      grid = distributions[layer.site].best_grid(readers, equalises, site.is_pooled);
    }
    Moments& own = moments.at(number);
    own.finish();
    result.on_bytes.push_back(own.rounded(grid, layer.sharers == 1));
    result.on_floats.push_back(grid.factors.empty() ? result.on_bytes.back()
                                                    : own.rounded({grid.scale}, true));
    moments.erase(number);
  }
  return result;
}

}  // namespace convc::quantizer
