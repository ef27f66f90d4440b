#include "tools/harness/half_advice.h"

#include <algorithm>
#include <cmath>

namespace convc {
namespace {

// The least normal F16. A tensor whose elements are all smaller has lost some of its precision.
constexpr double kLeastHalfRange = 0x1p-14;

}  // namespace

Drift range_of(const Array& expected, DType stored) {
  Drift drift;
  for (std::int64_t i = 0, count = expected.count(); i < count; ++i) {
    const double magnitude = std::abs(expected.get(i));
    if (std::isfinite(magnitude)) drift.largest = std::max(drift.largest, magnitude);
  }
  drift.fits = stored == expected.dtype || drift.largest == 0 ||
               (drift.largest <= ir::kLargestHalf && drift.largest >= kLeastHalfRange);
  return drift;
}

Suspects suspects_for(const ModelPlan& plan, const Drifts& drifts) {
  Suspects suspects;
  std::map<int, double> errors;  // by buffer, which views share
  std::multimap<double, std::string, std::greater<>> losses;
  const auto is_half = [&](ir::ValueId value) {
    return plan.graph.values[value].type == DType::F16;
  };
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const ModelStep& step = plan.steps[i];
    double before = 0;
    bool has_halves = step.problem.dtype == DType::F16 || is_half(step.write.value);
    for (const Access& read : step.reads) {
      before = std::max(before, errors[read.place.buffer]);
      has_halves = has_halves || is_half(read.value);
    }
    const std::optional<Drift>& drift = drifts[i];
    const double after = errors[step.write.place.buffer] = drift ? drift->error : before;
    if (drift && !drift->fits) {
      suspects.misfits.push_back(step.node.origins.front());
    } else if (drift && has_halves) {
      losses.emplace(std::isfinite(before) ? after - before : 0, step.node.origins.front());
    }
  }
  for (const auto& loss : losses) suspects.others.push_back(loss.second);
  return suspects;
}

std::vector<std::string> nodes_to_keep(
    const Suspects& suspects, const std::function<bool(const std::vector<std::string>&)>& passes) {
  const auto with_first = [&](int count) {
    std::vector<std::string> nodes = suspects.misfits;
    nodes.insert(nodes.end(), suspects.others.begin(), suspects.others.begin() + count);
    return nodes;
  };
  const auto all = static_cast<int>(suspects.others.size());
  if (suspects.misfits.empty() && all == 0) return {};
  int enough = suspects.misfits.empty() ? 1 : 0;
  int too_few = enough - 1;
  while (!passes(with_first(enough))) {
    if (enough == all) return {};
    too_few = std::exchange(enough, std::clamp(2 * enough, 1, all));
  }
  while (enough - too_few > 1) {
    const int middle = (enough + too_few) / 2;
    (passes(with_first(middle)) ? enough : too_few) = middle;
  }
  return with_first(enough);
}

}  // namespace convc
