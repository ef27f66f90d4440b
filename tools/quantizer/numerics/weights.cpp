#include "tools/quantizer/numerics/weights.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace convc::quantizer {
namespace {

template <typename T>
std::vector<T> each_transposed(const std::vector<T>& matrices, std::int64_t rows,
                               std::int64_t columns) {
  std::vector<T> result(matrices.size());
  for (std::size_t first = 0; first < matrices.size(); first += rows * columns) {
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        result[first + column * rows + row] = matrices[first + row * columns + column];
    }
  }
  return result;
}

template <typename T>
Array array_with(DType type, const std::vector<T>& values, Sizes sizes) {
  const auto* first = reinterpret_cast<const std::byte*>(values.data());
  return {type, std::move(sizes), {first, first + values.size() * sizeof(T)}};
}

}  // namespace

Floats floats_of(const Array& array) {
  if (array.dtype != DType::F32) return floats_of(array.converted(DType::F32));
  const auto* first = reinterpret_cast<const float*>(array.bytes.data());
  return {first, first + array.count()};
}

Array array_of(const Floats& values, Sizes sizes) {
  return array_with(DType::F32, values, std::move(sizes));
}

bool is_finite(const Array& array) {
  const std::int64_t count = is_floating(array.dtype) ? array.count() : 0;
  const auto* floats = reinterpret_cast<const float*>(array.bytes.data());
  for (std::int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(array.dtype == DType::F32 ? floats[i] : array.get(i))) return false;
  }
  return true;
}

std::optional<Floats> rounded_to_half(Floats values) {
  constexpr double kPrecision = 0x1p-11;
  double error = 0, total = 0;
  for (float& value : values) {
    if (!(std::abs(value) <= 65504)) return std::nullopt;
    // Adding a power of two leaves just as many bits as F16 has at this magnitude.
    const float magnitude = std::max(std::abs(value), 0x1p-14F);
    std::uint32_t bits = 0;
    std::memcpy(&bits, &magnitude, sizeof bits);
    bits = (bits & 0x7f800000) + (13 << 23);
    float power = 0;
    std::memcpy(&power, &bits, sizeof power);
    const float rounded = std::copysign(std::abs(value) + power - power, value);
    error += double{rounded - value} * (rounded - value);
    total += double{value} * value;
    value = rounded;
  }
  if (error > kPrecision * kPrecision * total) return std::nullopt;
  return values;
}

double distance(const Array& actual, const Array& expected) {
  if (actual.sizes != expected.sizes) return 1;
  const auto element = [](const Array& array, std::int64_t i) {
    return array.dtype == DType::F32 ? reinterpret_cast<const float*>(array.bytes.data())[i]
                                     : array.get(i);
  };
  double error = 0, total = 0;
  for (std::int64_t i = 0, count = expected.count(); i < count; ++i) {
    const double given = element(actual, i), wanted = element(expected, i);
    if (!std::isfinite(wanted) && (given == wanted || (std::isnan(given) && std::isnan(wanted))))
      continue;
    error += (given - wanted) * (given - wanted);
    total += wanted * wanted;
  }
  const double relative = error == 0 ? 0 : std::sqrt(error / total);
  return std::isfinite(relative) ? relative : 1;
}

void Weights::set_from_file(const Floats& stored) {
  values = inputs_first ? each_transposed(stored, columns, rows) : stored;
}

Floats Weights::in_file_order(const Floats& matrix) const {
  return inputs_first ? each_transposed(matrix, rows, columns) : matrix;
}

Array Weights::in_file_order(const std::vector<std::int8_t>& matrix) const {
  return array_with(DType::S8, inputs_first ? each_transposed(matrix, rows, columns) : matrix,
                    sizes);
}

Weights Weights::scaled(const Floats& factors) const {
  Weights result = *this;
  for (std::int64_t row = 0; row < groups * rows; ++row) {
    const float factor = factors[output_of(row)];
    for (std::int64_t i = row * columns; i < (row + 1) * columns; ++i) result.values[i] *= factor;
  }
  for (std::size_t i = 0; i < bias.size(); ++i) result.bias[i] *= factors[i];
  return result;
}

}  // namespace convc::quantizer
