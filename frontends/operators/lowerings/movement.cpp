// Operators that only move elements.
#include <fmt/format.h>

#include <algorithm>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

std::vector<int> axes_or_first(const Operator& op, std::size_t input, std::size_t count) {
  const auto axes = op.numbers("axes", input);
  if ((axes && axes->size() != count) || count > op.shape(0).size()) {
    throw InputError("its lists do not all have one entry for each axis");
  }
  return axes ? axes_within(*axes, op.rank(0)) : axis_range(0, static_cast<int>(count));
}

Results concat(const Operator& op) {
  Results parts;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) parts.push_back(op.input(i));
  return {concatenated(op.builder, parts, axis_within(op.integer("axis"), op.rank(0)))};
}

Results split(const Operator& op) {
  const int axis = axis_within(op.integer("axis", 0), op.rank(0));
  const Dim whole = op.shape(0)[axis];
  const int count = op.output_count();
  if (op.integer("num_outputs", count) != count)
    throw InputError("its num_outputs is not the number of its outputs");
  Shape lengths = op.sizes("split", 1).value_or(Shape());
  if (lengths.empty()) {
    lengths.assign(count, divide_up(whole, count));
    lengths.back() = whole - lengths[0] * (count - 1);
  }
  if (static_cast<int>(lengths.size()) != count)
    throw InputError("it has not one length for each output");
  return split_into(op.builder, op.input(0), axis, lengths);
}

// A slice's first position, and how far it is from there to its end. Where the slice is empty, the
// position does not matter, and so it needs no clamp to the far side.
std::pair<Dim, Dim> slice_span(const Dim& start, const Dim& end, const Dim& whole, bool backwards) {
  const Dim last = backwards ? whole - 1 : whole;
  const auto placed = [&](const Dim& bound) { return bound + whole * is_positive(bound * -1); };
  const auto up_to_last = [&](const Dim& bound) {
    if (bound.lowest() >= INT32_MAX) return last;
    return bound.highest() < 0 ? placed(bound) : min(placed(bound), last);
  };
  const auto down_to = [&](const Dim& lowest, const Dim& bound) {
    if (bound.highest() <= -INT32_MAX) return lowest;
    return bound.lowest() >= 0 ? bound : max(placed(bound), lowest);
  };
  if (!backwards) return {down_to(0, start), up_to_last(end) - down_to(0, start)};
  const Dim first =
      start == -1 || start.lowest() >= INT32_MAX ? last : min(down_to(0, start), last);
  return {first, first - down_to(-1, end)};
}

Results slice(const Operator& op) {
  const auto bounds = [&](const std::string& name, std::size_t input) {
    if (!op.has_input(input) || is_floating(op.type(input)))
      return op.sizes(name, input).value_or(Shape());
    Shape list;
    for (const SizeValue& element : op.known(input)) list.push_back(op.builder.as_bound(element));
    return list;
  };
  const Shape starts = bounds("starts", 1), ends = bounds("ends", 2);
  const auto steps = op.numbers("steps", 4).value_or(std::vector<std::int64_t>(starts.size(), 1));
  if (ends.size() != starts.size() || steps.size() != starts.size() ||
      std::count(steps.begin(), steps.end(), 0) > 0) {
    throw InputError("its starts, ends and steps differ in length, or a step is 0");
  }
  const std::vector<int> axes = axes_or_first(op, 3, starts.size());
  Shape shape = op.shape(0);
  Formulas position = indices(op.rank(0));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto [start, distance] = slice_span(starts[i], ends[i], shape[axes[i]], steps[i] < 0);
    const Dim length = shape[axes[i]] = max(divide_up(distance, std::abs(steps[i])), 0);
    if (length == 0) continue;
    position[axes[i]] =
        (length.highest() <= 1 ? size(0) : position[axes[i]] * size(steps[i])) + size(start);
  }
  return {op.builder.map(shape, op.element(0, position))};
}

// Where a position outside 0 to `extent` - 1 takes its element from.
Formula folded_inwards(const std::string& mode, Formula position, const Dim& extent) {
  if (mode == "edge") return clamp(position, 0, size(extent - 1));
  if (mode == "wrap") return floor_mod(position, size(extent));
  const Formula period = size(max(extent * 2 - 2, 1));
  return size(extent - 1) -
         ir::apply(Operation::Abs, {floor_mod(position, period) - size(extent - 1)});
}

Results pad(const Operator& op) {
  const std::string mode = op.word("mode", {"constant", "reflect", "edge", "wrap"});
  const Shape pads = op.sizes("pads", 1).value_or(Shape());
  const std::vector<int> axes =
      axes_or_first(op, 3, op.has_input(3) ? pads.size() / 2 : op.rank(0));
  if (pads.size() != 2 * axes.size()) throw InputError("it needs two pads for each axis");
  Shape shape = op.shape(0);
  Formulas position = indices(op.rank(0));
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim& before = pads[i];
    const Dim& after = pads[i + axes.size()];
    Formula& place = position[axes[i]];
    if (mode == "constant" || (before.highest() <= 0 && after.highest() <= 0)) {
      place = place - size(before);
    } else {
      // Negative pads crop first.
      const Dim kept = shape[axes[i]] + min(before, 0) + min(after, 0);
      op.builder.require_source(kept, shape[axes[i]] + before + after,
                                "the size of an axis that it pads");
      place = folded_inwards(mode, place - size(max(before, 0)), kept) - size(min(before, 0));
    }
    shape[axes[i]] = shape[axes[i]] + before + after;
  }
  const bool only_crops =
      std::all_of(pads.begin(), pads.end(), [](const Dim& pad) { return pad.highest() <= 0; });
  if (mode != "constant" || only_crops) return {op.builder.map(shape, op.element(0, position))};
  const bool has_value = op.has_input(2) && element_count(op.shape(2)) != 0;
  const Formula outside =
      has_value ? cast(op.type(0), op.scalar(2)) : constant(op.type(0), op.real("value", 0));
  const bool is_empty = element_count(op.shape(0)) == 0;
  return {op.builder.map(shape,
                         is_empty ? outside : load_or(op.input(0), op.type(0), position, outside))};
}

Results transpose(const Operator& op) {
  std::vector<int> order = axis_range(0, op.rank(0));
  std::reverse(order.begin(), order.end());
  if (op.has("perm")) order = axes_within(op.integers("perm"), op.rank(0));
  if (static_cast<int>(order.size()) != op.rank(0))
    throw SizeFault("its perm does not name every axis");
  return {op.builder.transpose(op.input(0), order)};
}

Results move_blocks(const Operator& op, bool to_space) {
  const std::int64_t block = op.integer("blocksize");
  if (block < 1 || op.rank(0) != 4)
    throw InputError("it needs a blocksize of at least 1, and 4 axes");
  const Shape s = op.shape(0);
  const bool channel_first = op.word("mode", {"DCR", "CRD"}) == "CRD";
  const auto through = [&](const Shape& split, const std::vector<int>& order,
                           const Shape& result) -> Results {
    return {op.builder.reshape(op.builder.transpose(op.builder.reshape(op.input(0), split), order),
                               result)};
  };
  if (!to_space) {
    return through({s[0], s[1], s[2] / block, block, s[3] / block, block},
                   channel_first ? std::vector{0, 1, 3, 5, 2, 4} : std::vector{0, 3, 5, 1, 2, 4},
                   {s[0], s[1] * block * block, s[2] / block, s[3] / block});
  }
  const Dim channels = s[1] / block / block;
  const Shape result = {s[0], channels, s[2] * block, s[3] * block};
  if (channel_first)
    return through({s[0], channels, block, block, s[2], s[3]}, {0, 1, 4, 2, 5, 3}, result);
  return through({s[0], block, block, channels, s[2], s[3]}, {0, 3, 4, 1, 5, 2}, result);
}

Results expand(const Operator& op) {
  const Shape shape = op.builder.broadcast({op.shape(0), op.sizes("shape", 1).value_or(Shape())});
  return {op.builder.map(shape, op.builder.spread(op.input(0), shape))};
}

Results tile(const Operator& op) {
  const Shape repeats = op.sizes("repeats", 1).value_or(Shape());
  Shape shape = op.shape(0);
  if (repeats.size() != shape.size()) throw InputError("it needs one repeat for each axis");
  Formulas position = indices(op.rank(0));
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (repeats[axis] != 1) position[axis] = floor_mod(position[axis], size(shape[axis]));
    shape[axis] = shape[axis] * repeats[axis];
  }
  return {op.builder.map(shape, op.element(0, position))};
}

Results dropout(const Operator& op) {
  const bool trains = op.has_input(2) && !op.scalar(2).is_constant(0);
  if (trains && !(op.has_input(1) && op.scalar(1).is_constant(0))) {
    throw InputError("it drops random elements in training mode; export the model for inference");
  }
  if (op.output_count() == 1) return {op.input(0)};
  return {op.input(0),
          op.builder.map(op.shape(0), constant(op.opset < 10 ? op.type(0) : DType::Bool, 1))};
}

}  // namespace

Results split_into(Builder& b, ValueId value, int axis, const Shape& lengths) {
  const Dim whole = b.shape(value)[axis];
  Dim sum = 0;
  for (const Dim& length : lengths) sum = sum + length;
  b.require_equal(whole, sum, "the size of the axis that it splits");
  Results results;
  Dim start = 0;
  for (const Dim& length : lengths) {
    Shape shape = b.shape(value);
    Formulas position = indices(b.rank(value));
    shape[axis] = length;
    position[axis] = position[axis] + size(start);
    b.require(start + length, Requirement::Kind::AtMost, whole, "the end of a part");
    results.push_back(b.map(shape, b.graph.element(value, position)));
    start = start + length;
  }
  return results;
}

ValueId concatenated(Builder& b, const Results& parts, int axis) {
  Shape shape = b.shape(parts[0]);
  shape[axis] = 0;
  Concat joined{{}, axis};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Shape part = b.shape(parts[i]);
    if (b.type(parts[i]) != b.type(parts[0]) || part.size() != shape.size())
      throw SizeFault("its inputs differ in type or rank");
    shape[axis] = shape[axis] + part[axis];
    for (int other = 0; other < static_cast<int>(shape.size()); ++other) {
      if (other == axis) continue;
      b.require_equal(part[other], shape[other],
                      fmt::format("the size of axis {} of its input number {}", other, i + 1));
    }
    if (part[axis] != 0) joined.inputs.push_back(parts[i]);
  }
  return joined.inputs.size() == 1 ? joined.inputs[0] : b.add(joined, b.type(parts[0]), shape);
}

Operators movement_operators() {
  return {
      {"Concat", concat},
      {"DepthToSpace", [](const Operator& op) { return move_blocks(op, true); }},
      {"Dropout", dropout},
      {"Expand", expand},
      {"Identity", [](const Operator& op) { return Results{op.input(0)}; }},
      {"Pad", pad},
      {"Slice", slice},
      {"SpaceToDepth", [](const Operator& op) { return move_blocks(op, false); }},
      {"Split", split},
      {"Tile", tile},
      {"Transpose", transpose},
  };
}

}  // namespace convc
