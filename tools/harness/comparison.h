// How far an output is from the reference, and how far it may be.
#pragma once

#include <cstdint>
#include <string>

#include "core/layer/plan.h"
#include "core/reference/reference.h"

namespace convc {

struct ErrorSize {
  double l2 = 0;       // |error| / |output|, in the L2 norm
  double largest = 0;  // largest error / largest output
};

ErrorSize error_bound(const Problem& problem, const Format& format);

// Accumulates over elements, and over runs on the same kind of data.
class ErrorSum {
 public:
  // True if this is the largest error so far.
  bool add(double actual, double expected);
  // Infinite where all that was expected is zero and something else came.
  [[nodiscard]] ErrorSize relative() const;
  [[nodiscard]] double largest_absolute() const { return largest_error_; }

 private:
  double squared_errors_ = 0;
  double squared_outputs_ = 0;
  double largest_error_ = 0;
  double largest_output_ = 0;
};

// "[n, y, x, c]" for a flat index.
std::string position_text(const Array& array, std::int64_t index);

class Comparison {
 public:
  // Every element is checked for being finite. Unless `full`, a large layer is compared on a
  // sample: some channels of every pixel, and every channel at the corners and the centre.
  void add(const Problem& problem, const Operands& operands, const Array& output, bool full);

  [[nodiscard]] ErrorSize error() const { return sum_.relative(); }
  [[nodiscard]] std::int64_t compared() const { return compared_; }
  [[nodiscard]] std::int64_t elements() const { return elements_; }
  // Why the outputs do not meet the bound, or empty if they do.
  [[nodiscard]] std::string fault(const ErrorSize& bound) const;

 private:
  ErrorSum sum_;
  std::int64_t compared_ = 0;
  std::int64_t elements_ = 0;
  std::int64_t non_finite_ = 0;
  std::string first_non_finite_;
  std::string worst_;
};

}  // namespace convc
