#include "tools/quantizer/costs.h"

#include <algorithm>

namespace convc::quantizer {
namespace {

// New data may leave any grid's range, and no sample shows that harm. So a grid must save this
// share of an average layer's time, and a doubtful one this share of the model's.
constexpr double kPriceOfGrid = 0.15, kPriceOfDoubt = 0.01;

struct Times {
  std::vector<double> layers, sites;
  double total = 0;
};

Times times_of(const QdqModel& qdq, const Network& network, const ModelPlan& plan) {
  Times times{std::vector<double>(network.layers.size()), std::vector<double>(network.sites.size()),
              estimated_seconds(plan)};
  for (const ModelStep& step : plan.steps) {
    const Names& origins = step.node.origins;
    const auto is_in = [](const auto& labels) {
      return [&labels](const std::string& origin) { return labels.count(origin) > 0; };
    };
    const auto layer = std::find_if(origins.begin(), origins.end(), is_in(qdq.layers));
    if (layer != origins.end()) {
      times.layers[qdq.layers.at(*layer)] += step.seconds;
    } else if (std::all_of(origins.begin(), origins.end(), is_in(qdq.sites))) {
      times.sites[qdq.sites.at(origins.back())] += step.seconds;
    }
  }
  return times;
}

}  // namespace

Costs costs_on(const Target& target, const Network& network, const Calibration& calibration,
               const ImportOptions& options) {
  const auto times_with = [&](const Choice& choice) {
    const QdqModel qdq = qdq_model(network, calibration, choice);
    return times_of(qdq, network, plan_plainly(qdq.model, options, target));
  };
  const Times floats = times_with({network, Form::Float, false});
  Choice choice(network, Form::Bytes, false);
  const Times apart = times_with(choice);
  bool shares = false;
  for (std::size_t i = 0; i < network.sites.size(); ++i) {
    choice.shares_bytes[i] = network.sites[i].can_share();
    shares = shares || choice.shares_bytes[i];
  }
  const Times shared = shares ? times_with(choice) : apart;
  Costs costs{floats.layers, shared.layers, apart.sites, shared.sites, floats.total};
  for (std::size_t i = 0; i < network.sites.size(); ++i) {
    double share = kPriceOfGrid / static_cast<double>(network.layers.size());
    if (calibration.grids[i].is_doubtful) share = std::max(share, kPriceOfDoubt);
    if (calibration.grids[i].is_guessed) share = 1;
    costs.beside[i] += share * costs.total;
    costs.instead[i] += share * costs.total;
  }
  return costs;
}

}  // namespace convc::quantizer
