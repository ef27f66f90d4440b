// Random numbers are a hash of the caller's seed, the node and the element's place, so they are the
// same on every target and on any number of threads.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "frontends/operators/operator.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// MurmurHash3's last step, in which each bit of the input changes half of the output's.
Formula scrambled(Formula x) {
  const auto folded = [](Formula word, int bits) {
    return ir::apply(Operation::BitXor,
                     {word, ir::apply(Operation::ShiftRight, {word, constant(DType::U32, bits)})});
  };
  return folded(folded(folded(x, 16) * 0x85ebca6b, 13) * 0xc2b2ae35, 16);
}

// Each call gives another. Keys are counted by their output's name, since that comes again in the
// trips of an unrolled loop, and may in other subgraphs.
Formula next_key(const Operator& op) {
  Builder& b = op.builder;
  const std::string name = "key of " + op.node.outputs[0];
  const auto earlier = std::count_if(b.graph.values.begin(), b.graph.values.end(),
                                     [&](const Value& value) { return value.name == name; });
  const std::string own = op.has("seed") ? fmt::format("{}", op.real("seed", 0)) : name;
  Formula key = scrambled(constant(DType::U32, static_cast<double>(earlier + 1)));
  for (const char letter : own) key = scrambled(key + static_cast<unsigned char>(letter));
  for (const Dim& each : b.random_keys()) key = scrambled(key + cast(DType::U32, size(each)));
  const ValueId stored = b.append(Map{key}, DType::U32, {});
  b.graph.values[stored].name = name;
  return b.graph.element(stored);
}

// From 0 up to but not including 1, in steps of 2^-24.
Formula uniform_draw(const Operator& op, const Shape& shape) {
  const Formula place = cast(DType::U32, flattened(indices(static_cast<int>(shape.size())), shape));
  const Formula first = next_key(op);
  const Formula word =
      scrambled(ir::apply(Operation::BitXor, {scrambled(place + first), next_key(op)}));
  return cast(DType::F32, cast(DType::S32, word / 256)) * 0x1p-24;
}

DType drawn_type(const Operator& op, DType fallback) {
  return op.has("dtype") ? computed_type(dtype_of(ElementType{op.integer("dtype")})) : fallback;
}

Results drawn(const Operator& op, bool is_normal) {
  if (op.inputs.empty() && !op.has("shape")) throw InputError("it lacks the attribute shape");
  const Shape shape = op.inputs.empty() ? op.sizes("shape", 0).value_or(Shape()) : op.shape(0);
  const DType type = drawn_type(op, op.inputs.empty() ? DType::F32 : op.type(0));
  if (!is_floating(type)) throw InputError("it draws only floats");
  const Formula u = uniform_draw(op, shape);
  if (!is_normal) {
    const double low = op.real("low", 0);
    return {op.builder.map(shape, cast(type, u) * (op.real("high", 1) - low) + low)};
  }
  // Box and Muller's transform.
  const Formula radius = of(Operation::Sqrt, of(Operation::Log, constant(DType::F32, 1) - u) * -2);
  const Formula normal = radius * of(Operation::Cos, uniform_draw(op, shape) * (2 * M_PI));
  return {op.builder.map(shape, cast(type, normal) * op.real("scale", 1) + op.real("mean", 0))};
}

Results bernoulli(const Operator& op) {
  const Formula happens = less(cast(op.type(0), uniform_draw(op, op.shape(0))), op.element(0));
  return {op.builder.map(op.shape(0), cast(drawn_type(op, op.type(0)), happens))};
}

// Counts the classes whose share of the chances ends before the draw.
Results multinomial(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 2);
  const Shape shape = {op.shape(0)[0], checked_int(op.integer("sample_size", 1), 0, "sample_size")};
  const Dim last = op.shape(0)[1] - 1;
  b.require(last, Requirement::Kind::AtLeast, 0, "the number of its last class");
  const ValueId ends = accumulated(b, op.as("Softmax", {op.input(0)})[0], 1, Reducer::Sum);
  const ValueId draws = b.map(shape, cast(op.type(0), uniform_draw(op, shape)) *
                                         b.graph.element(ends, {index(0), size(last)}));
  const Formula is_passed =
      at_most(b.graph.element(ends, {index(0), index(2)}), b.graph.element(draws));
  return {b.reduce(shape, {Reducer::Sum,
                           {last},
                           cast(DType::S32, is_passed),
                           cast(drawn_type(op, DType::S32), total(DType::S32))})};
}

}  // namespace

Operators random_operators() {
  const auto normal = [](const Operator& op) { return drawn(op, true); };
  const auto uniform = [](const Operator& op) { return drawn(op, false); };
  return {{"Bernoulli", bernoulli},   {"Multinomial", multinomial},
          {"RandomNormal", normal},   {"RandomNormalLike", normal},
          {"RandomUniform", uniform}, {"RandomUniformLike", uniform}};
}

}  // namespace convc
