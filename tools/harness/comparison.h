// How far an output is from the reference.
#pragma once

#include <cstdint>
#include <string>

#include <cmath>
#include "core/layer/plan.h"
#include "core/reference/reference.h"

namespace convc {

struct ErrorSize {
  double l2 = 0;       // |error| / |output|, in the L2 norm
  double largest = 0;  // largest error / largest output
};

// Accumulates over elements, and over runs on the same kind of data.
class ErrorSum {
 public:
  // True if this is the largest error so far.
  bool add(double actual, double expected) { return add_error(actual - expected, expected); }
  bool add_error(double difference, double expected);
  // Infinite where all that was expected is zero and something else came.
  // The result counts as having a norm of at least `least_norm`.
  [[nodiscard]] ErrorSize relative(double least_norm = 0) const;
  [[nodiscard]] double norm() const;
  [[nodiscard]] double largest_absolute() const { return largest_error_; }

 private:
  double squared_errors_ = 0;
  double squared_outputs_ = 0;
  double largest_error_ = 0;
  double largest_output_ = 0;
};

// "[n, y, x, c]" for a flat index.
std::string position_text(const Array& array, std::int64_t index);

// Infinity and NaN must be where the reference has them.
class Comparison {
 public:
  // Every element is checked for being finite. Unless `full`, a large layer is compared on a
  // sample: some channels of every pixel, and every channel at the corners and the centre.
  void add(const Problem& problem, const Operands& operands, const Array& output, bool full);
  // `slack` is empty, or says how far each element may be out. One whose slack is infinite lies on
  // the edge of a function's domain, and may be anything.
  void add(const Array& actual, const Array& expected, const std::vector<float>& slack = {},
           bool each_within_slack = false);

  [[nodiscard]] ErrorSize error(double least_norm = 0) const { return sum_.relative(least_norm); }
  // The error's norm over that of the slack.
  [[nodiscard]] double share_of_slack() const;
  [[nodiscard]] std::int64_t compared() const { return compared_; }
  [[nodiscard]] std::int64_t elements() const { return elements_; }

  // Why the outputs do not meet the bound, or empty if they do.
  [[nodiscard]] std::string fault(const ErrorSize& bound = {HUGE_VAL, HUGE_VAL}) const;

 private:
  ErrorSum sum_;
  double squared_slack_ = 0;
  std::int64_t compared_ = 0;
  std::int64_t elements_ = 0;
  std::string mismatch_;  // the first that no bound allows
  std::string worst_;
};

}  // namespace convc
