// What each operation of a formula gives for one element. Folding and the reference both use this,
// and generators/ops/formula.cpp says the same in Halide.
#pragma once

#include <cstdint>

#include "core/graph/formula.h"

namespace convc::ir {

// An element of any type. Integers and booleans are in `whole`, and also, perhaps rounded, in
// `real`.
struct Scalar {
  double real = 0;
  std::int64_t whole = 0;

  static Scalar of_whole(std::int64_t whole) { return {static_cast<double>(whole), whole}; }
  // The lowest bits, as many as the type has.
  static Scalar of_bits(DType type, std::uint64_t bits);
  // The number must be one that the type has.
  static Scalar of(DType type, Number number) {
    if (type == DType::U64) return of_bits(type, static_cast<std::uint64_t>(number));
    return is_floating(type) ? Scalar{static_cast<double>(number)}
                             : of_whole(static_cast<std::int64_t>(number));
  }
  [[nodiscard]] Number number(DType type) const {
    if (type == DType::U64) return static_cast<Number>(static_cast<std::uint64_t>(whole));
    return is_floating(type) ? real : static_cast<Number>(whole);
  }
};

// As Operation::Cast converts it.
Scalar converted(DType to, DType from, Scalar value);

// The result of a part that is no leaf or load, for these values of its arguments.
Scalar calculate(const Term& part, Scalar a, Scalar b = {}, Scalar c = {});

// What Operation::Quantize gives.
double quantized(double steps, double zero_point, DType type);

// The ends of the type's range, which are infinite for floats.
Number least_of(DType type);
Number greatest_of(DType type);

}  // namespace convc::ir
