#include "frontends/operators/quantized_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/graph/rewrites.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// A longer chain of Maps is left to the fusion, which knows what one kernel can hold.
constexpr std::size_t kMostRestatedParts = 64;
// So many bytes, less their zero point, have a sum that fits S32.
constexpr double kMostByteTerms = 1 << 23;

bool is_scalar_constant(const Builder& b, ValueId value) {
  return b.constant(value) != nullptr && b.constant(value)->count() == 1;
}

Scaling collapsed(Builder& b, Scaling scaling, const Shape& shape) {
  for (ValueId* parameter : {&scaling.scale, &scaling.zero_point}) {
    parameter_at(b, *parameter, scaling, shape);
    *parameter = as_one_if_equal(b, *parameter);
  }
  return scaling;
}

// The interpreter would take seconds over a large model's weights.
std::optional<Array> dequantized_by_axis(const Builder& b, ValueId integers,
                                         const Scaling& scaling) {
  const Array* stored = b.constant(integers);
  const Array* scales = b.constant(scaling.scale);
  const Array* points = b.constant(scaling.zero_point);
  if (stored == nullptr || scales == nullptr || points == nullptr || scaling.block > 0 ||
      (scaling.axis == kNoAxis && scales->count() * points->count() != 1) ||
      !is_quantized(stored->dtype))
    return std::nullopt;
  Array real = Array::zeros(DType::F32, stored->sizes);
  const std::int64_t count = real.count();
  const std::int64_t channels = std::max(scales->count(), points->count());
  std::int64_t run = count;
  for (int axis = 0; channels > 1 && count > 0 && axis <= scaling.axis; ++axis)
    run /= real.sizes[axis];
  const int sign = stored->dtype == DType::S8 ? 0x80 : 0;
  const std::byte* from = stored->bytes.data();
  auto* to = reinterpret_cast<float*>(real.bytes.data());
  for (std::int64_t first = 0; first < count; first += run) {
    const auto scale = static_cast<float>(scales->get(first / run % scales->count()));
    const int zero = static_cast<int>(points->get(first / run % points->count())) + sign;
    for (std::int64_t i = first; i < first + run; ++i)
      to[i] = static_cast<float>((static_cast<int>(from[i]) ^ sign) - zero) * scale;
  }
  return real;
}

bool only_moves(Formula formula) {
  return formula.is(Operation::Load) ||
         (formula.is(Operation::LoadOr) && formula->arguments.back().is(Operation::Constant));
}

// Restates one tensor for one constant scale and zero point.
class Quantizer {
 public:
  Quantizer(Builder& b, double scale, Formula zero_point)
      : b_(b), scale_(scale), zero_point_(zero_point) {}

  ValueId quantized(ValueId real) {
    if (const auto known = results_.find(real); known != results_.end()) return known->second;
    const std::optional<Node> node = b_.producer(real);
    const bool is_restated = node && comes_from_integers(real);
    const auto first_new = static_cast<ValueId>(b_.graph.values.size());
    const std::optional<ValueId> moved = is_restated ? moved_bytes(*node) : std::nullopt;
    const ValueId bytes = moved ? *moved : b_.map(b_.shape(real), computed_bytes(real));
    if (is_restated) credit(*node, bytes, first_new);
    return results_[real] = bytes;
  }

 private:
  // Reports name a new node after the one whose work it does.
  void credit(const Node& original, ValueId result, ValueId first_new) {
    if (result < first_new || b_.graph.nodes.empty() || b_.graph.nodes.back().output != result)
      return;
    std::vector<std::string>& origins = b_.graph.nodes.back().origins;
    origins.insert(origins.begin(), original.origins.front());
    origins.erase(std::unique(origins.begin(), origins.end()), origins.end());
  }

  bool comes_from_integers(ValueId value) {
    if (b_.type(value) != DType::F32)
      return !is_floating(b_.type(value)) && b_.constant(value) == nullptr;
    const auto [entry, is_new] = from_integers_.try_emplace(value, false);
    const std::optional<Node> node = is_new ? b_.producer(value) : std::nullopt;
    if (!node || node->as<Convolution>() != nullptr) return entry->second;
    const std::vector<ValueId> inputs = inputs_of(*node);
    return entry->second = std::any_of(inputs.begin(), inputs.end(),
                                       [&](ValueId input) { return comes_from_integers(input); });
  }

  [[nodiscard]] Formula rounded(Formula steps) const {
    return ir::apply(Operation::Quantize, {steps, zero_point_});
  }

  Formula load_of_bytes(Formula load) {
    const ValueId bytes = quantized(load->subject);
    if (load.is(Operation::Load)) return b_.graph.element(bytes, load->arguments);
    return load_or(bytes, zero_point_->type, position_of(load),
                   rounded(constant(DType::F32, load->arguments.back().real() / scale_)));
  }

  // Rounding keeps the order of numbers, so it may come before whatever only picks among them.
  std::optional<ValueId> moved_bytes(const Node& node) {
    const Shape shape = b_.shape(node.output);
    if (const auto* reshape = node.as<Reshape>())
      return b_.reshape(quantized(reshape->input), shape);
    if (const auto* concat = node.as<Concat>()) {
      Concat bytes = *concat;
      for (ValueId& input : bytes.inputs) input = quantized(input);
      return b_.add(bytes, zero_point_->type, shape);
    }
    if (const auto* map = node.as<Map>(); map != nullptr && only_moves(map->formula))
      return b_.map(shape, load_of_bytes(map->formula));
    const auto* reduce = node.as<Reduce>();
    if (reduce == nullptr || !only_moves(reduce->term) || !reduce->finish.is(Operation::Total) ||
        (reduce->reducer != Reducer::Min && reduce->reducer != Reducer::Max))
      return std::nullopt;
    return b_.reduce(shape, {reduce->reducer, reduce->extents, load_of_bytes(reduce->term), {}});
  }

  Formula computed_bytes(ValueId value) {
    const Formula element = b_.graph.element(value);
    if (!comes_from_integers(value)) return rounded(element / scale_);
    const Formula real = restated(element);
    const Formula bytes = rounded(in_steps(real));
    return is_exactly_rounded(bytes) ? bytes : as_table(rounded(real / scale_)).value_or(bytes);
  }

  // With the Maps and the sums that lead from integers in place of their results.
  Formula restated(Formula formula) {
    const Formula result = transform(formula, [&](Formula part) {
      if (!part.is(Operation::Load) || part->type != DType::F32 ||
          !comes_from_integers(part->subject))
        return part;
      const Formula definition = definition_of(part->subject);
      return definition.defined() ? at(definition, part->arguments) : part;
    });
    const Formulas parts = parts_of({result});
    const auto loads = std::count_if(parts.begin(), parts.end(), std::mem_fn(&Formula::is_load));
    const bool fits =
        parts.size() <= kMostRestatedParts && static_cast<std::size_t>(loads) <= kMostLoadedValues;
    return fits ? result : formula;
  }

  Formula definition_of(ValueId value) {
    if (const auto known = definitions_.find(value); known != definitions_.end())
      return known->second;
    const Node node = b_.producer(value).value();
    Formula formula;
    if (const auto* map = node.as<Map>()) formula = map->formula;
    if (const auto* reduce = node.as<Reduce>()) formula = integer_sum(node, *reduce);
    return definitions_[value] = formula.defined() ? restated(formula) : formula;
  }

  Formula integer_sum(const Node& node, const Reduce& reduce) {
    const Formula load = reduce.term;
    const bool pads = load.is(Operation::LoadOr);
    const std::optional<Bytes> bytes =
        only_moves(load) ? bytes_behind(b_, load->subject) : std::nullopt;
    if (!bytes || reduce.reducer != Reducer::Sum ||
        (pads && !load->arguments.back().is_constant(0)))
      return {};
    const DType type = b_.type(bytes->value);
    const Formula byte =
        pads ? load_or(bytes->value, type, position_of(load), constant(type, bytes->zero_point))
             : b_.graph.element(bytes->value, load->arguments);
    const DType wide =
        element_count(reduce.extents).highest() <= kMostByteTerms ? DType::S32 : DType::S64;
    const auto first_new = static_cast<ValueId>(b_.graph.values.size());
    const ValueId sum =
        b_.reduce(b_.shape(node.output),
                  {Reducer::Sum, reduce.extents, cast(wide, byte) - bytes->zero_point, {}});
    credit(node, sum, first_new);
    return transform(reduce.finish, [&](Formula part) {
      return part.is(Operation::Total) ? cast(DType::F32, b_.graph.element(sum)) * bytes->scale
                                       : part;
    });
  }

  // The formula over the scale, where the constants in it can take the division.
  std::optional<Formula> absorbed(Formula real, std::size_t depth = 0) {
    if (real.is(Operation::Constant)) return constant(DType::F32, real.real() / scale_);
    if (real.is(Operation::Load) && b_.constant(real->subject) != nullptr) {
      const ValueId steps =
          b_.map(b_.shape(real->subject), b_.graph.element(real->subject) / scale_);
      return b_.graph.element(steps, real->arguments);
    }
    constexpr std::size_t kDeepest = 8;
    Formulas x = real->arguments;
    if (depth < kDeepest && real.is(Operation::Mul)) {
      if (const auto right = absorbed(x[1], depth + 1)) return x[0] * *right;
      if (const auto left = absorbed(x[0], depth + 1)) return *left * x[1];
    }
    const bool is_linear = real.is(Operation::Add) || real.is(Operation::Sub) ||
                           real.is(Operation::Min) || real.is(Operation::Max) ||
                           real.is(Operation::Select);
    if (depth >= kDeepest || !is_linear) return std::nullopt;
    for (auto side = x.end() - 2; side != x.end(); ++side) {
      const std::optional<Formula> steps = absorbed(*side, depth + 1);
      if (!steps) return std::nullopt;
      *side = *steps;
    }
    return ir::apply(real->operation, x);
  }

  Formula in_steps(Formula real) { return absorbed(real).value_or(real / scale_); }

  // A function of one byte has only 256 results.
  std::optional<Formula> as_table(Formula bytes) {
    Formulas loads;
    const Formula of_index = transform(bytes, [&](Formula part) {
      if (!part.is_load()) return part;
      loads.push_back(part);
      return total(part->type);
    });
    const Formulas parts = parts_of({of_index});
    const auto is_position = [](Formula part) {
      return part.is(Operation::Index) || part.is(Operation::Size);
    };
    if (loads.size() != 1 || !is_quantized(loads[0]->type) ||
        std::any_of(parts.begin(), parts.end(), is_position))
      return std::nullopt;
    const DType type = loads[0]->type;
    const ValueId table =
        b_.map({256}, transform(of_index, [&](Formula part) {
                 return part.is(Operation::Total) ? cast(type, index(0) + lowest_of(type)) : part;
               }));
    return b_.graph.element(table, {cast(DType::S32, loads[0]) - lowest_of(type)});
  }

  Builder& b_;
  double scale_;
  Formula zero_point_;
  std::map<ValueId, ValueId> results_;
  std::map<ValueId, bool> from_integers_;
  std::map<ValueId, Formula> definitions_;
};

}  // namespace

ValueId as_one_if_equal(Builder& b, ValueId parameter) {
  const Array* array = b.constant(parameter);
  if (array == nullptr || array->count() < 2) return parameter;
  const auto second = array->bytes.begin() + size_of(array->dtype);
  if (!std::equal(second, array->bytes.end(), array->bytes.begin())) return parameter;
  return b.map({}, constant(array->dtype, array->number(0)));
}

Formula parameter_at(Builder& b, ValueId parameter, const Scaling& scaling, const Shape& shape) {
  const Shape own = b.shape(parameter);
  if (element_count(own) == 1) return b.graph.element(parameter);
  if (scaling.axis == kNoAxis && own.size() > 1) return b.spread(parameter, shape);
  const int rank = static_cast<int>(shape.size());
  if (scaling.axis < 0 || scaling.axis >= rank)
    throw InputError(fmt::format("its scales lie along no axis of {}", b.text(shape)));
  Shape wanted = {shape[scaling.axis]};
  Formulas position = {index(scaling.axis)};
  if (scaling.block > 0) {
    wanted = shape;
    wanted[scaling.axis] = divide_up(shape[scaling.axis], scaling.block);
    position = indices(rank);
    position[scaling.axis] = floor_div(index(scaling.axis), size(scaling.block));
  }
  if (own.size() != wanted.size()) {
    throw InputError(fmt::format("its scales or zero points have the sizes {}, but need {}",
                                 b.text(own), b.text(wanted)));
  }
  for (std::size_t axis = 0; axis < own.size(); ++axis)
    b.require_equal(own[axis], wanted[axis], "the number of its scales or zero points");
  return b.graph.element(parameter, position);
}

ValueId dequantize(Builder& b, ValueId integers, const Scaling& given) {
  const Shape shape = b.shape(integers);
  if (is_floating(b.type(integers)) || b.type(given.zero_point) != b.type(integers) ||
      b.type(given.scale) != DType::F32)
    throw InputError("it needs integers, a zero point of their type, and a scale of floats");
  const Scaling scaling = collapsed(b, given, shape);
  const auto real = [&](ValueId parameter) {
    return cast(DType::F32, parameter_at(b, parameter, scaling, shape));
  };
  std::optional<Array> folded = dequantized_by_axis(b, integers, scaling);
  const ValueId result =
      folded
          ? b.graph.add_constant(b.graph.values[integers].name, std::move(*folded))
          : b.map(shape, (cast(DType::F32, b.graph.element(integers)) - real(scaling.zero_point)) *
                             real(scaling.scale));
  b.dequantized[result] = {integers, scaling};
  return result;
}

ValueId quantize(Builder& b, ValueId real, const Scaling& given) {
  const Shape shape = b.shape(real);
  real = b.map(shape, cast(DType::F32, b.graph.element(real)));
  const Scaling scaling = collapsed(b, given, shape);
  const Formula scale = cast(DType::F32, parameter_at(b, scaling.scale, scaling, shape));
  const Formula zero_point = parameter_at(b, scaling.zero_point, scaling, shape);
  if (scale.is(Operation::Constant) && std::isnormal(scale->number) && scale->number > 0 &&
      zero_point.is(Operation::Constant))
    return Quantizer(b, scale.real(), zero_point).quantized(real);
  return b.map(shape, ir::apply(Operation::Quantize, {b.graph.element(real) / scale, zero_point}));
}

std::optional<Bytes> bytes_behind(const Builder& b, ValueId real) {
  const auto found = b.dequantized.find(real);
  if (found == b.dequantized.end()) return std::nullopt;
  const auto& [integers, scaling] = found->second;
  if (!is_quantized(b.type(integers)) || !is_scalar_constant(b, scaling.scale) ||
      !is_scalar_constant(b, scaling.zero_point))
    return std::nullopt;
  return Bytes{integers, static_cast<float>(b.constant(scaling.scale)->get(0)),
               static_cast<int>(b.constant(scaling.zero_point)->get(0))};
}

}  // namespace convc
