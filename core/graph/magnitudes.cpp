// Each tensor stands for a few numbers: data for -1, 0 and 1, and a constant for its extremes. They
// pass through sums, scalings and choices. Whatever else is computed counts as data again.
#include "core/graph/magnitudes.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/graph/arithmetic.h"

namespace convc::ir {
namespace {

using Samples = std::set<double>;

constexpr double kLeastNormalHalf = 0x1p-14;

Samples data(double scale = 1) {
  return {-scale, 0, scale};
}

double largest(const Samples& samples) {
  return std::max(-*samples.begin(), *samples.rbegin());
}

// F16 holds infinities, so only finite numbers count.
bool is_beyond_half(const Samples& samples) {
  return largest(samples) > kLargestHalf ||
         (largest(samples) > 0 && largest(samples) < kLeastNormalHalf);
}

// The extremes, and the numbers next to zero.
Samples thinned(const Samples& all) {
  if (all.empty()) return data();
  Samples few = {*all.begin(), *all.rbegin()};
  const auto above = all.upper_bound(0);
  if (above != all.end()) few.insert(*above);
  if (above != all.begin()) few.insert(*std::prev(above));
  return few;
}

Samples extremes(const Array& array) {
  double low = HUGE_VAL, high = -HUGE_VAL;
  for (std::int64_t i = 0, count = array.count(); i < count; ++i) {
    const double element = array.get(i);
    if (!std::isfinite(element)) continue;
    low = std::min(low, element);
    high = std::max(high, element);
  }
  return low <= high ? Samples{low, high} : data();
}

bool passes_magnitudes(Formula part) {
  if (part.is(Operation::Div)) return part->arguments[1].is(Operation::Constant);
  if (part.is(Operation::Cast)) return is_floating(part->arguments[0]->type);
  return !part->arguments.empty() && !is_function(part);
}

class Magnitudes {
 public:
  explicit Magnitudes(const Graph& graph) : graph_(graph) {}

  std::set<ValueId> misfits() {
    std::set<ValueId> found;
    for (const Node& node : graph_.nodes) {
      Samples samples = of_node(node);
      if (is_beyond_half(samples) || has_vanishing_floor(samples)) found.insert(node.output);
      known_[node.output] = std::move(samples);
    }
    return found;
  }

 private:
  const Samples& of_value(ValueId value) {
    const auto [entry, is_new] = known_.try_emplace(value, data());
    if (is_new && graph_.values[value].constant)
      entry->second = extremes(*graph_.values[value].constant);
    return entry->second;
  }

  // A tiny constant that keeps a result from being zero.
  [[nodiscard]] bool has_vanishing_floor(const Samples& samples) const {
    return samples.count(0) == 0 && std::any_of(samples.begin(), samples.end(), [&](double sample) {
             return is_beyond_half({sample}) && scalars_.count(sample) > 0;
           });
  }

  Samples of_node(const Node& node) {
    const auto of_inputs = [&] {
      Samples all;
      for (const ValueId input : inputs_of(node))
        all.insert(of_value(input).begin(), of_value(input).end());
      return thinned(all);
    };
    const auto of_reduction = [&](const Reduce& reduce) {
      const Samples terms = of_formula(reduce.term, {});
      return of_formula(reduce.finish, is_beyond_half(terms) || reduce.reducer > Reducer::Product
                                           ? terms
                                           : data());
    };
    return std::visit(
        Overloaded{
            [&](const Map& map) { return of_formula(map.formula, {}); }, of_reduction,
            [&](const Convolution& layer) { return of_formula(layer.finish, of_sum(layer)); },
            [&](const Reshape&) { return of_inputs(); }, [&](const Concat&) { return of_inputs(); },
            [&](const Routine& routine) {
              return routine.kind >= Routine::Kind::Scatter ? of_inputs() : data();
            },
            [](const Mark&) { return data(); }, [&](const Passage&) { return of_inputs(); }},
        node.primitive);
  }

  // Trained layers keep their data's size, so only operands that are out of range count.
  Samples of_sum(const Convolution& layer) {
    if (!layer.may_be_half) return data();
    const auto excess = [&](ValueId operand) {
      return is_beyond_half(of_value(operand)) ? largest(of_value(operand)) : 1;
    };
    const double bias = layer.bias == kNoValue ? 0 : largest(of_value(layer.bias));
    const double scale = excess(layer.input) * excess(layer.weights);
    return data(scale < 1 || bias > kLargestHalf ? scale + bias : scale);
  }

  Samples of_formula(Formula formula, const Samples& total) {
    std::map<Formula, Samples> values;
    for (const Formula& part : parts_of({formula})) {
      // Wide integers may be of any size, and a scale after them says nothing.
      if (part.is(Operation::Cast) && size_of(part->arguments[0]->type) > 1 &&
          !is_floating(part->arguments[0]->type) && is_floating(part->type))
        return data();
      values[part] = is_floating(part->type) ? thinned(of_part(part, values, total)) : data();
    }
    return values.at(formula);
  }

  Samples of_part(Formula part, const std::map<Formula, Samples>& values, const Samples& total) {
    if (part.is(Operation::Constant))
      return std::isfinite(part.real()) ? Samples{*scalars_.insert(part.real()).first} : Samples();
    if (part.is(Operation::Total)) return total;
    const Formulas& x = part->arguments;
    if (part.is(Operation::Load)) return of_value(part->subject);
    if (part.is(Operation::LoadOr) || part.is(Operation::Select)) {
      Samples either = part.is_load() ? of_value(part->subject) : values.at(x[1]);
      if (x.back().is(Operation::Constant) && !std::isfinite(x.back().real())) return either;
      either.insert(values.at(x.back()).begin(), values.at(x.back()).end());
      return either;
    }
    if (!passes_magnitudes(part)) return data();
    Samples results;
    for (const double a : values.at(x.front())) {
      for (const double b : values.at(x.back())) {
        const double result = calculate(*part.operator->(), {a}, {b}).real;
        if (std::isfinite(result)) results.insert(result);
      }
    }
    return results;
  }

  const Graph& graph_;
  std::map<ValueId, Samples> known_;
  Samples scalars_;  // the constants of all formulas so far
};

}  // namespace

std::set<ValueId> beyond_half_range(const Graph& graph) {
  return Magnitudes(graph).misfits();
}

}  // namespace convc::ir
