// Normalizations.
#include <algorithm>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Formula inverse_root(Formula x) {
  return constant(x->type, 1) / ir::apply(Operation::Sqrt, {x});
}

// All are formulas over the input's shape.
struct Moments {
  Formula mean, centred, variance, inverse_deviation;
};

// Elements are measured from the first one, so that rounding the mean of data far from zero does
// not swamp their differences.
Moments moments_of(const Operator& op, ValueId input, const std::vector<int>& axes) {
  Builder& b = op.builder;
  const Shape shape = b.shape(input);
  const DType type = b.type(input);
  Formulas first = indices(b.rank(input));
  Shape kept = shape;
  Dim count = 1;
  for (const int axis : axes) {
    first[axis] = size(0);
    count = count * std::exchange(kept[axis], 1);
  }
  const auto mean_of = [&](Formula term) {
    return b.graph.element(
        b.reduce_axes(Reducer::Sum, shape, axes, term, total(type) / cast(type, size(count))));
  };
  const Formula origin = count == 0 ? constant(type, 0) : b.graph.element(input, first);
  const Formula offset = mean_of(b.graph.element(input) - origin);
  const Formula centred = b.graph.element(input) - origin - offset;
  const Formula variance = mean_of(centred * centred);
  return {origin + offset, centred, variance,
          b.graph.element(b.map(kept, inverse_root(variance + op.real("epsilon", 1e-5F))))};
}

// A parameter whose axes begin at the input's channels.
Formula per_channel(const Operator& op, ValueId parameter) {
  Shape shape = op.builder.shape(parameter);
  if (op.rank(0) < 2) return op.builder.spread(parameter, op.shape(0));
  for (std::size_t axis = 0; axis < shape.size() && axis + 1 < op.shape(0).size(); ++axis) {
    op.builder.require_equal(op.shape(0)[axis + 1], shape[axis],
                             "the number of its input's channels");
  }
  if (static_cast<int>(shape.size()) >= op.rank(0))
    throw InputError("a parameter has too many axes");
  return op.builder.graph.element(parameter, indices(static_cast<int>(shape.size()), 1));
}

Results batch_normalization(const Operator& op) {
  Builder& b = op.builder;
  const auto parameter = [&](int index) {
    return cast(op.type(0), per_channel(op, op.input(index)));
  };
  // Before opset 14, the further outputs are all that shows training.
  const bool trains = op.opset < 14
                          ? std::any_of(op.node.outputs.begin() + 1, op.node.outputs.end(),
                                        [](const std::string& name) { return !name.empty(); })
                          : op.integer("training_mode", 0) != 0;
  if (!trains) {
    b.require_equal(element_count(op.shape(4)), element_count(op.shape(1)),
                    "the number of its variances");
    const ValueId scale =
        b.map(op.shape(1), cast(op.type(0), op.element(1)) *
                               inverse_root(cast(op.type(0), b.spread(op.input(4), op.shape(1))) +
                                            op.real("epsilon", 1e-5F)));
    return {
        b.map(op.shape(0), (op.element(0) - parameter(3)) * per_channel(op, scale) + parameter(2))};
  }
  if (op.integer("spatial", 1) == 0)
    throw InputError("it trains with spatial=0; export the model for inference");
  std::vector<int> axes = axis_range(2, op.rank(0));
  axes.insert(axes.begin(), 0);
  const Moments m = moments_of(op, op.input(0), axes);
  Results results = {
      b.map(op.shape(0), m.centred * m.inverse_deviation * parameter(1) + parameter(2))};
  const float momentum = op.real("momentum", 0.9F);
  for (const auto& [index, current] : {std::pair{3, m.mean}, std::pair{4, m.variance}}) {
    results.push_back(
        b.map(op.shape(index), at(parameter(index) * momentum + current * (1 - momentum),
                                  Formulas(op.rank(0), ir::index(0)))));
  }
  return results;
}

Results instance_normalization(const Operator& op) {
  const Moments m = moments_of(op, op.input(0), axis_range(2, op.rank(0)));
  return {
      op.builder.map(op.shape(0), m.centred * m.inverse_deviation * per_channel(op, op.input(1)) +
                                      per_channel(op, op.input(2)))};
}

Results group_normalization(const Operator& op) {
  Builder& b = op.builder;
  const std::int64_t groups = op.integer("num_groups");
  Shape shape = op.shape(0);
  if (groups < 1 || shape.size() < 2) throw InputError("it needs at least one group, and channels");
  shape[1] = shape[1] / groups;
  shape.insert(shape.begin() + 1, groups);
  const Moments m = moments_of(op, b.reshape(op.input(0), shape), axis_range(2, op.rank(0) + 1));
  // Opset 18 has one scale for each group, and later ones have one for each channel.
  const auto parameter = [&](int index) {
    const Dim members = element_count(op.shape(index)) == groups ? 1 : shape[2];
    return b.graph.element(b.reshape(op.input(index), {groups, members}), indices(2, 1));
  };
  return {b.reshape(b.map(shape, m.centred * m.inverse_deviation * parameter(1) + parameter(2)),
                    op.shape(0))};
}

Results layer_normalization(const Operator& op) {
  Builder& b = op.builder;
  const int axis = axis_within(op.integer("axis", -1), op.rank(0));
  const Moments m = moments_of(op, op.input(0), axis_range(axis, op.rank(0)));
  Formula y = m.centred * m.inverse_deviation * b.spread(op.input(1), op.shape(0));
  if (op.has_input(2)) y = y + b.spread(op.input(2), op.shape(0));
  Shape kept = op.shape(0);
  std::fill(kept.begin() + axis, kept.end(), 1);
  return {b.map(op.shape(0), y), b.map(kept, cast(DType::F32, m.mean)),
          b.map(kept, cast(DType::F32, m.inverse_deviation))};
}

Results local_response(const Operator& op) {
  const std::int64_t window = op.integer("size");
  if (window < 1 || op.rank(0) < 2) throw InputError("it needs a size of at least 1, and channels");
  Formulas position = indices(op.rank(0));
  position[1] = position[1] + index(op.rank(0)) - size((window - 1) / 2);
  const DType type = op.type(0);
  const Formula neighbour = load_or(op.input(0), type, position, constant(type, 0));
  const Formula base =
      total(type) * (op.real("alpha", 1e-4F) / static_cast<float>(window)) + op.real("bias", 1);
  const Formula scale = ir::apply(Operation::Pow, {base, constant(type, -op.real("beta", 0.75F))});
  return {op.builder.reduce(
      op.shape(0), {Reducer::Sum, {window}, neighbour * neighbour, op.element(0) * scale})};
}

Results lp_normalization(const Operator& op) {
  Builder& b = op.builder;
  const std::int64_t p = op.integer("p", 2);
  if (p != 1 && p != 2) throw InputError("its p must be 1 or 2");
  const Formula x = op.element(0);
  const Formula sum = total(x->type);
  const Formula norm = b.graph.element(
      b.reduce_axes(Reducer::Sum, op.shape(0), {axis_within(op.integer("axis", -1), op.rank(0))},
                    p == 1 ? ir::apply(Operation::Abs, {x}) : x * x,
                    p == 1 ? sum : ir::apply(Operation::Sqrt, {sum})));
  const Formula zero = constant(x->type, 0);
  return {b.map(op.shape(0), select(ir::apply(Operation::Equal, {norm, zero}), zero, x / norm))};
}

}  // namespace

Operators norm_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization},
      {"LRN", local_response},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
  };
}

}  // namespace convc
