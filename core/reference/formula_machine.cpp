#include "core/reference/formula_machine.h"

#include <fmt/format.h>

#include <cmath>
#include <stdexcept>

namespace convc::ir {
namespace {

using Op = Operation;

// Functions such as exp are within this share of the larger of their value and kFunctionFloor.
constexpr double kFunctionError = 2e-6;
constexpr double kFunctionFloor = 0.01;

double exact(Op operation, DType type, double a, double b, double c) {
  switch (operation) {
    case Op::Neg:
      return -a;
    case Op::Abs:
      return std::abs(a);
    case Op::Sqrt:
      return std::sqrt(a);
    case Op::Exp:
      return std::exp(a);
    case Op::Expm1:
      return std::expm1(a);
    case Op::Log:
      return std::log(a);
    case Op::Log1p:
      return std::log1p(a);
    case Op::Erf:
      return std::erf(a);
    case Op::Erfc:
      return std::erfc(a);
    case Op::Sin:
      return std::sin(a);
    case Op::Cos:
      return std::cos(a);
    case Op::Tanh:
      return std::tanh(a);
    case Op::Sigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::Floor:
      return std::floor(a);
    case Op::Ceil:
      return std::ceil(a);
    case Op::Round:
      return std::rint(a);
    case Op::Not:
      return a == 0 ? 1 : 0;
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
      return !is_floating(type) && b == 0 ? 0 : a / b;
    case Op::FloorDiv:
      return b == 0 ? 0 : std::floor(a / b);
    case Op::Pow:
      return std::pow(a, b);
    case Op::Min:
      return std::isnan(b) || b < a ? b : a;
    case Op::Max:
      return std::isnan(b) || b > a ? b : a;
    case Op::Less:
      return a < b ? 1 : 0;
    case Op::LessEqual:
      return a <= b ? 1 : 0;
    case Op::Equal:
      return a == b ? 1 : 0;
    case Op::And:
      return a != 0 && b != 0 ? 1 : 0;
    case Op::Or:
      return a != 0 || b != 0 ? 1 : 0;
    case Op::Select:
      return a != 0 ? b : c;
    case Op::Quantize:
      return quantized(a, b, type);
    default:
      return a;
  }
}

}  // namespace

double as_stored(DType type, double value) {
  if (type == DType::F32) return static_cast<float>(value);
  if (type == DType::F16) return half_to_double(double_to_half(value));
  if (type == DType::Bool) return value != 0 ? 1 : 0;
  if (type == DType::S64 || !(std::abs(value) < 0x1p63)) return std::trunc(value);
  const auto wide = static_cast<std::int64_t>(value);
  if (type == DType::S32) return static_cast<std::int32_t>(wide);
  return type == DType::U8 ? static_cast<std::uint8_t>(wide) : static_cast<std::int8_t>(wide);
}

FormulaMachine::FormulaMachine(Formula formula, const Symbols& symbols, const ArrayOf& array_of,
                               bool with_slack)
    : with_slack_(with_slack) {
  std::map<Formula, int> places;
  for (const Formula& part : parts_of({formula})) {
    const int place = places[part] = static_cast<int>(registers_.size());
    registers_.push_back(
        {part.is(Op::Size) ? static_cast<double>(part->size.at(symbols)) : part->number});
    if (part.is(Op::Size) || part.is(Op::Constant)) continue;
    Instruction instruction{part, {}, part.is_load() ? &array_of(part->subject) : nullptr, place};
    for (const Formula& argument : part->arguments)
      instruction.arguments.push_back(places.at(argument));
    instructions_.push_back(instruction);
  }
}

Estimate FormulaMachine::run(const std::vector<std::int64_t>& position, Estimate total) {
  for (const Instruction& instruction : instructions_) {
    Estimate& result = registers_[instruction.result];
    if (instruction.part->operation == Op::Index) {
      result.value = static_cast<double>(position.at(instruction.part->subject));
    } else if (instruction.part->operation == Op::Total) {
      result = total;
    } else {
      result = instruction.array != nullptr ? load(instruction) : compute(instruction);
    }
  }
  return registers_.back();
}

Estimate FormulaMachine::load(const Instruction& instruction) const {
  const Array& array = *instruction.array;
  std::int64_t flat = 0;
  for (std::size_t axis = 0; axis < array.sizes.size(); ++axis) {
    const auto position = static_cast<std::int64_t>(registers_[instruction.arguments[axis]].value);
    if (position < 0 || position >= array.sizes[axis]) {
      if (instruction.part->operation == Op::LoadOr)
        return registers_[instruction.arguments.back()];
      throw std::out_of_range(
          fmt::format("index {} on axis {}, of size {}", position, axis, array.sizes[axis]));
    }
    flat = flat * array.sizes[axis] + position;
  }
  return {array.get(flat)};
}

Estimate FormulaMachine::compute(const Instruction& instruction) const {
  const Op operation = instruction.part->operation;
  const DType type = instruction.part->type;
  const int count = static_cast<int>(instruction.arguments.size());
  std::array<Estimate, 3> x;
  for (int i = 0; i < count; ++i) x[i] = registers_[instruction.arguments[i]];
  const auto at_corner = [&](int signs) {
    const auto moved = [&](int i) {
      return x[i].value + ((signs >> i & 1) != 0 ? x[i].slack : -x[i].slack);
    };
    return as_stored(type, exact(operation, type, moved(0), moved(1), moved(2)));
  };
  Estimate result{as_stored(type, exact(operation, type, x[0].value, x[1].value, x[2].value))};
  if (!with_slack_) return result;

  if (x[0].slack + x[1].slack + x[2].slack > 0) {
    for (int signs = 0; signs < 1 << count; ++signs) {
      const double other = at_corner(signs);
      if (other == result.value) continue;
      // A corner outside the function's domain leaves the result open.
      result.slack =
          std::isnan(other) ? HUGE_VAL : std::fmax(result.slack, std::abs(other - result.value));
    }
  }
  if ((operation >= Op::Exp && operation <= Op::Sigmoid) || operation == Op::Pow) {
    result.slack += kFunctionError * std::fmax(std::abs(result.value), kFunctionFloor);
  } else if (type == DType::F32 && operation >= Op::Add && operation <= Op::Div) {
    // A C++ compiler may fuse a product with its sum, which skips one rounding.
    result.slack += 0x1p-24 * std::abs(result.value);
  }
  return result;
}

}  // namespace convc::ir
