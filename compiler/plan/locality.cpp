// A convolution states its window. Any other node's index formulas may hold clamps, floats and
// remainders, so they are evaluated for every row at a few lengths, and the results compared.
#include "compiler/plan/locality.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <set>

#include "compiler/plan/row_samples.h"
#include "core/support/error.h"

namespace convc {
namespace {

using ir::Formula;
using ir::ValueId;

// Every period that convc finds divides this.
constexpr std::int64_t kAnyPeriod = std::int64_t{1 << 14} * 81 * 125 * 7 * 11;
constexpr std::int64_t kLongInput = 1 << 16;

[[noreturn]] void refuse(const ir::Node& node, const char* cause) {
  throw InputError(fmt::format("node {:?} {}", node.origins.front(), cause));
}

class Analysis {
 public:
  Analysis(const ir::Graph& graph, const std::vector<int>& symbols, bool is_endless)
      : graph_(graph), is_endless_(is_endless) {
    result_.symbols = symbols;
  }

  Locality run() {
    for (const ir::Node& node : graph_.nodes) {
      if (const auto* mark = node.as<ir::Mark>()) check_mark(node, *mark);
    }
    for (const ir::Port& input : graph_.inputs)
      find_track(input.value, {ir::Map{}, input.value, {input.name}});
    for (const ir::Node& node : graph_.nodes) find_track(node.output, node);
    for (auto& entry : result_.tracks) entry.second.per_period /= kAnyPeriod / result_.period;
    for (const ir::Node& node : graph_.nodes) {
      if (const auto* mark = node.as<ir::Mark>()) {
        if (mark->kind == ir::Mark::Kind::Begin && loop_ != nullptr)
          refuse(node, "needs the whole of that axis");
        loop_ = mark->kind == ir::Mark::Kind::Begin ? &node : nullptr;
      } else if (loop_ != nullptr) {
        examine_in_loop(without_views(graph_, node));
      } else {
        examine(without_views(graph_, node));
      }
    }
    add_up_reaches();
    return result_;
  }

 private:
  [[nodiscard]] ir::Symbols at(std::int64_t length) const {
    return result_.with_length(graph_.typical, length);
  }
  [[nodiscard]] bool moves(const ir::Dim& dim) const {
    return dim.at(at(kLongInput)) != dim.at(at(2 * kLongInput + 1));
  }
  [[nodiscard]] bool is_tracked(ValueId value) const { return result_.tracks.count(value) > 0; }
  [[nodiscard]] std::int64_t rows_of(ValueId value, std::int64_t length) const {
    return graph_.values[value].shape[result_.tracks.at(value).axis].at(at(length));
  }
  [[nodiscard]] double rate(ValueId value) const {
    return static_cast<double>(result_.tracks.at(value).per_period) /
           static_cast<double>(result_.period);
  }
  // Its rows beyond those in proportion to the input's.
  [[nodiscard]] double surplus(ValueId value, std::int64_t length) const {
    return static_cast<double>(rows_of(value, length)) - rate(value) * static_cast<double>(length);
  }

  // Whether each period adds the same to a size that grows by `rows` in kAnyPeriod.
  [[nodiscard]] bool repeats(const ir::Dim& size, std::int64_t rows) const {
    const std::int64_t period = result_.period;
    const std::array<std::int64_t, 3> lengths = {kLongInput, kLongInput + 1,
                                                 kLongInput + period - 1};
    return kAnyPeriod % period == 0 &&
           std::all_of(lengths.begin(), lengths.end(), [&](std::int64_t length) {
             return size.at(at(length + period)) - size.at(at(length)) ==
                    rows / (kAnyPeriod / period);
           });
  }

  // Only a stream can carry a state, and only through a loop with one trip for each row.
  void check_mark(const ir::Node& node, const ir::Mark& mark) const {
    if (mark.kind == ir::Mark::Kind::Read || mark.input != ir::kNoValue)
      refuse(node, "has a size or a branch that depends on the data");
    if (mark.kind == ir::Mark::Kind::Begin && !(is_endless_ && moves(mark.trips)))
      refuse(node,
             moves(mark.trips) ? "carries a state along that axis" : "has a loop or a branch");
  }

  // Its Begin's result is a line, which stands for the whole loop.
  void examine_in_loop(const ir::Node& node) {
    const Formula trip = ir::size(ir::Dim::symbol(loop_->as<ir::Mark>()->symbol));
    const auto* passage = node.as<ir::Passage>();
    const bool is_stack = passage != nullptr && passage->kind == ir::Passage::Kind::Stack;
    ir::Node copy = node;
    for (const ValueId* input : ir::contents_of(copy).values) {
      if (is_tracked(*input)) refuse(node, "needs the whole of that axis");
    }
    if (is_tracked(node.output) != is_stack) refuse(node, "needs the whole of that axis");
    if (is_stack) widen(node.output, loop_->output, 0, 0);
    if (passage != nullptr && !is_stack) final_states_.insert(node.output);
    for (const Formula& root : ir::formulas_of(node)) {
      const Formula rest = ir::transform(root, [&](Formula part) {
        if (!part.is_load() || !is_tracked(part->subject)) return part;
        const Locality::Track& track = result_.tracks.at(part->subject);
        const Formula row = part->arguments[track.axis];
        if (row.is(ir::Operation::Size) && moves(row->size))
          refuse(node, "runs backwards along that axis");
        if (row != trip || track.per_period != result_.tracks.at(loop_->output).per_period)
          refuse(node, "reads rows that do not move with its own");
        widen(loop_->output, part->subject, 0, 0);
        ir::Formulas others = part->arguments;
        others[track.axis] = ir::size(0);
        return Formula({part->operation, part->type, others, part->subject});
      });
      for (const Formula& part : ir::parts_of({rest})) {
        if (part.is(ir::Operation::Size))
          refuse(node, "depends on the length of that axis, or on the place along it");
      }
    }
  }

  void find_track(ValueId value, const ir::Node& node) {
    const ir::Shape& shape = graph_.values[value].shape;
    for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
      if (!moves(shape[axis])) continue;
      const auto growth = [&](ir::Symbols others, std::int64_t from) {
        return shape[axis].at(result_.with_length(others, from + kAnyPeriod)) -
               shape[axis].at(result_.with_length(others, from));
      };
      ir::Symbols larger = graph_.typical;
      for (std::int64_t& size : larger) size += 1024;
      const std::int64_t rows = growth(graph_.typical, kLongInput);
      if (is_tracked(value) || rows < 1 || rows != growth(larger, 3 * kLongInput))
        refuse(node, "has a size that does not grow in step with the input");
      result_.tracks[value] = {axis, rows};
      result_.period = std::lcm(result_.period, kAnyPeriod / std::gcd(rows, kAnyPeriod));
      // A size that is padded to a multiple grows in jumps.
      const std::int64_t least = result_.period;
      while (result_.period <= kLongInput && !repeats(shape[axis], rows)) result_.period += least;
      if (result_.period > kLongInput)
        refuse(node, "has a size that does not grow in step with the input");
    }
  }

  RowRule rule_between(ValueId result, ValueId read) {
    const std::int64_t from = result_.tracks.at(read).per_period,
                       to = result_.tracks.at(result).per_period;
    return {static_cast<int>(from / std::gcd(from, to)), static_cast<int>(to / std::gcd(from, to))};
  }

  Locality::Reach& widen(ValueId result, ValueId read, std::int64_t low, std::int64_t high) {
    const auto [entry, is_new] =
        result_.reaches.try_emplace({result, read}, Locality::Reach{rule_between(result, read)});
    RowRule& rule = entry->second.rule;
    rule.low = static_cast<int>(is_new ? low : std::min<std::int64_t>(rule.low, low));
    rule.high = static_cast<int>(is_new ? high : std::max<std::int64_t>(rule.high, high));
    return entry->second;
  }

  void examine_window(const ir::Node& node, const ir::Convolution& layer) {
    const int along = result_.tracks.at(layer.input).axis;
    const Problem& p = layer.problem;
    if (along == layer.input_axes[ir::kItems]) {
      widen(node.output, layer.input, 0, 0);
      return;
    }
    const Axis& axis = along == layer.input_axes[ir::kRows] ? p.height : p.width;
    if (p.op == Op::ConvTranspose) {
      widen(node.output, layer.input, axis.pad_begin - axis.span() + axis.stride, axis.pad_begin);
    } else if (axis.padding == Padding::Explicit) {
      widen(node.output, layer.input, -axis.pad_begin, axis.span() - 1 - axis.pad_begin);
    } else {
      if (is_endless_) refuse(node, "pads its start by an amount that depends on the length");
      widen(node.output, layer.input, -axis.span() / 2, axis.span() - 1);
    }
  }

  void examine(const ir::Node& node) {
    const std::vector<ValueId> inputs = ir::inputs_of(node);
    const auto whole_if = [&](bool needs_all) {
      if (needs_all) refuse(node, "needs the whole of that axis");
    };
    whole_if(!is_tracked(node.output) &&
             std::any_of(inputs.begin(), inputs.end(), [&](ValueId v) { return is_tracked(v); }));
    whole_if(std::any_of(inputs.begin(), inputs.end(),
                         [&](ValueId v) { return final_states_.count(v) > 0; }));
    // Reshapes and concatenations have become Maps.
    std::visit(
        ir::Overloaded{[](const ir::Map&) {},
                       [&](const ir::Reduce& reduce) {
                         for (const ir::Dim& extent : reduce.extents) whole_if(moves(extent));
                       },
                       [&](const ir::Convolution& layer) {
                         whole_if(is_tracked(layer.weights));
                         if (is_tracked(layer.input)) examine_window(node, layer);
                       },
                       [&](const ir::Routine&) { whole_if(is_tracked(node.output)); },
                       [&](const ir::Passage&) { whole_if(is_tracked(node.output)); },
                       [](const ir::Mark&) {}, [](const ir::Reshape&) {}, [](const ir::Concat&) {}},
        node.primitive);

    // Parts that read no tensor, and among them those that depend on the row or the length.
    std::set<Formula> pure, placed;
    const int own_axis =
        is_tracked(node.output) ? result_.tracks.at(node.output).axis : ir::kNoAxis;
    for (const Formula& part : ir::parts_of(ir::formulas_of(node))) {
      const auto in = [&](const std::set<Formula>& parts) {
        return static_cast<std::size_t>(
            std::count_if(part->arguments.begin(), part->arguments.end(),
                          [&](Formula f) { return parts.count(f) > 0; }));
      };
      if (!part.is_load() && !part.is(ir::Operation::Total) && in(pure) == part->arguments.size()) {
        pure.insert(part);
        if (part.is(ir::Operation::Size) && part->size.symbols().count(graph_.seed_symbol) > 0 &&
            own_axis != ir::kNoAxis)
          refuse(node, "draws random numbers by their place along that axis");
        if (in(placed) > 0 || (part.is(ir::Operation::Index) && part->subject == own_axis) ||
            (part.is(ir::Operation::Size) && moves(part->size))) {
          placed.insert(part);
        }
        continue;
      }
      for (int i = 0; i < static_cast<int>(part->arguments.size()); ++i) {
        const bool is_row = part.is_load() && is_tracked(part->subject) &&
                            i == result_.tracks.at(part->subject).axis;
        const bool is_placed = placed.count(part->arguments[i]) > 0;
        if (is_row && !is_placed) refuse(node, "reads rows that do not move with its own");
        if (is_row) examine_index(node, part->arguments[i], part->subject);
        if (is_placed && !is_row) examine_number(node, part->arguments[i]);
      }
    }
    for (const Formula& root : ir::formulas_of(node)) {
      if (placed.count(root) > 0) examine_number(node, root);
    }
  }

  [[nodiscard]] Samples sample(const ir::Node& node, Formula formula, std::int64_t length) const {
    return sample_rows(graph_, node, formula, result_.tracks.at(node.output).axis, at(length));
  }

  // A stream can count its rows, so there a number need not repeat if the length is not in it.
  void examine_number(const ir::Node& node, Formula formula) {
    try {
      examine_index(node, formula, ir::kNoValue);
    } catch (const InputError&) {
      const ir::Formulas parts = ir::parts_of({formula});
      const auto is_length = [&](Formula f) { return f.is(ir::Operation::Size) && moves(f->size); };
      if (!is_endless_ || !is_floating(formula->type) ||
          std::any_of(parts.begin(), parts.end(), is_length))
        throw;
      result_.counted[node.output].insert(formula);
    }
  }

  // The formula must be a row of `read`, or without one must repeat with the period.
  void examine_index(const ir::Node& node, Formula formula, ValueId read) {
    if (!is_tracked(node.output)) refuse(node, "depends on the length of that axis");
    const Locality::Track& own = result_.tracks.at(node.output);
    if (formula == ir::index(own.axis) && read != ir::kNoValue &&
        result_.tracks.at(read).per_period == own.per_period) {
      widen(node.output, read, 0, 0);
      return;
    }
    // Long enough that the middle third is far from both ends.
    double ends =
        64 + static_cast<double>(2 * own.per_period) + std::abs(surplus(node.output, kLongInput));
    for (const ValueId input : ir::inputs_of(node)) {
      if (is_tracked(input))
        ends += (4 + std::abs(surplus(input, kLongInput))) * rate(node.output) / rate(input);
    }
    const std::int64_t period = result_.period;
    const std::int64_t length =
        period * static_cast<std::int64_t>(1 + 6 * ends / static_cast<double>(own.per_period));
    const Samples first = sample(node, formula, length);
    for (const std::int64_t more : std::set<std::int64_t>{0, 1 % period, period - 1}) {
      const Samples samples = more == 0 ? first : sample(node, formula, length + more);
      compare(node, samples, sample(node, formula, length + more + period), read);
      for (std::int64_t row = 0; is_endless_ && row < std::min(first.rows / 2, samples.rows);
           ++row) {
        if (!first.equals(row, samples, row, 0))
          refuse(node, "begins in a way that depends on the length");
      }
      if (read != ir::kNoValue) add_reach(node.output, read, samples);
    }
  }

  void compare(const ir::Node& node, const Samples& samples, const Samples& longer, ValueId read) {
    Locality::Track& own = result_.tracks.at(node.output);
    const std::int64_t rows = own.per_period, third = samples.rows / 3;
    const std::int64_t moved = read == ir::kNoValue ? 0 : result_.tracks.at(read).per_period;
    if (longer.rows != samples.rows + rows)
      refuse(node, "has a size that does not grow in step with the input");
    for (std::int64_t row = 0; row < samples.rows; ++row) {
      if ((row < 2 * third && !samples.equals(row, longer, row, 0)) ||
          (row >= third && !samples.equals(row, longer, row + rows, moved))) {
        refuse(node, "depends on the length of that axis, or on the place along it");
      }
      const std::int64_t periods = (samples.rows / 2 - row) / rows;
      if (samples.equals(row, samples, row + periods * rows, periods * moved)) continue;
      if (row < samples.rows / 2) own.head = std::max(own.head, row + 1);
      if (row >= samples.rows / 2) own.tail = std::max(own.tail, samples.rows - row);
    }
  }

  void add_reach(ValueId result, ValueId read, const Samples& samples) {
    const RowRule rule = rule_between(result, read);
    const auto place = [&](std::int64_t i) {
      return static_cast<std::int64_t>(samples.values.get(i));
    };
    const auto offset = [&](std::int64_t i) {
      return place(i) * rule.divisor - i / samples.each * rule.scale;
    };
    const std::int64_t count = samples.rows * samples.each, start = samples.rows / 3 * samples.each;
    std::int64_t low = INT32_MAX, high = INT32_MIN;
    for (std::int64_t i = 0; i < count; ++i) {
      low = std::min(low, offset(i) + rule.divisor - 1);
      if (i >= start) high = std::max(high, offset(i));
    }
    Locality::Reach& reach = widen(result, read, low, high);
    for (std::int64_t i = 0; i < start; ++i) {
      if (offset(i) > high) reach.least = std::max(reach.least, place(i) + 1);
    }
  }

  // From the outputs back, each tensor's needed rows around an output's place, in input steps.
  void add_up_reaches() {
    std::map<ValueId, std::pair<double, double>> cones;
    for (const ir::Port& output : graph_.outputs) {
      if (is_tracked(output.value)) cones[output.value] = {0, 0};
    }
    double before = 0, after = 0;
    for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
      if (cones.count(node->output) == 0) continue;
      const auto [first, last] = cones.at(node->output);
      for (auto reach = result_.reaches.lower_bound({node->output, 0});
           reach != result_.reaches.end() && reach->first.first == node->output; ++reach) {
        const ValueId input = reach->first.second;
        const RowRule& rule = reach->second.rule;
        const double unit = rate(input) * rule.divisor;
        const double low = first + (rule.low - rule.divisor + 1) / unit,
                     high = last + rule.high / unit;
        auto& cone = cones.try_emplace(input, low, high).first->second;
        cone = {std::min(cone.first, low), std::max(cone.second, high)};
        after = std::max(after, static_cast<double>(reach->second.least - 1) / rate(input));
      }
    }
    for (const auto& [value, cone] : cones) {
      const Locality::Track& track = result_.tracks.at(value);
      before = std::max(before, static_cast<double>(track.head) / rate(value) - cone.first);
      for (const std::int64_t more : {std::int64_t{0}, std::int64_t{1}, result_.period - 1}) {
        const double lacking = static_cast<double>(track.tail) - surplus(value, kAnyPeriod + more);
        after = std::max(after, cone.second + lacking / rate(value));
      }
    }
    const auto whole = [](double steps) {
      return static_cast<std::int64_t>(std::ceil(steps - 1e-9));
    };
    result_.before = whole(before);
    result_.after = whole(after);
    for (const ir::Port& input : graph_.inputs) {
      if (cones.count(input.value) == 0) continue;
      result_.back = std::max(result_.back, -whole(cones.at(input.value).first));
      result_.ahead = std::max(result_.ahead, whole(cones.at(input.value).second));
    }
  }

  const ir::Graph& graph_;
  const bool is_endless_;
  Locality result_;
  const ir::Node* loop_ = nullptr;  // the Begin of the one in progress
  std::set<ValueId> final_states_;
};

}  // namespace

ir::Symbols Locality::with_length(ir::Symbols others, std::int64_t length) const {
  for (const int symbol : symbols) others[symbol] = length;
  return others;
}

Locality locality_of(const ir::Graph& graph, const std::vector<int>& symbols, bool is_endless) {
  return Analysis(graph, symbols, is_endless).run();
}

}  // namespace convc
