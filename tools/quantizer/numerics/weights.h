// A layer's weights as a matrix for each group, whatever operator they belong to.
#pragma once

#include <optional>

#include "core/layer/array.h"

namespace convc::quantizer {

using Floats = std::vector<float>;
using Sizes = std::vector<std::int64_t>;

Floats floats_of(const Array& array);
Array array_of(const Floats& values, Sizes sizes);
bool is_finite(const Array& array);
// The nearest numbers that F16 has. Empty if it holds them worse than its precision, by its range.
std::optional<Floats> rounded_to_half(Floats values);
// Relative L2. It is 1 where the sizes differ, or the two disagree on what is zero or not finite.
double distance(const Array& actual, const Array& expected);

// A row gives one result from a column for each input. A convolution has its taps among the
// columns, and a transposed one among the rows.
struct Weights {
  Sizes sizes;                                     // in the file
  bool inputs_first = false;                       // there, as for ConvTranspose and MatMul
  std::int64_t groups = 1, rows = 0, columns = 0;  // the last two are a group's
  std::int64_t row_taps = 1, column_taps = 1;
  Floats values{};  // [groups][rows][columns]
  Floats bias{};    // for each output, or empty

  [[nodiscard]] std::int64_t inputs() const { return groups * columns / column_taps; }
  [[nodiscard]] std::int64_t outputs() const { return groups * rows / row_taps; }
  // Rows are numbered through all groups.
  [[nodiscard]] std::int64_t output_of(std::int64_t row) const { return row / row_taps; }
  // Scales lie along one axis of the file's tensor, so the groups of a ConvTranspose share theirs.
  [[nodiscard]] std::int64_t scales() const { return inputs_first ? rows / row_taps : outputs(); }
  [[nodiscard]] std::int64_t scale_of(std::int64_t row) const { return output_of(row) % scales(); }

  void set_from_file(const Floats& stored);
  // `matrix` is in the order of `values`.
  [[nodiscard]] Floats in_file_order(const Floats& matrix) const;
  [[nodiscard]] Array in_file_order(const std::vector<std::int8_t>& matrix) const;
  // The same layer, with each output multiplied by its factor.
  [[nodiscard]] Weights scaled(const Floats& factors) const;
};

}  // namespace convc::quantizer
