#include "core/layer/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <stdexcept>
#include <utility>

#include "core/support/error.h"

namespace convc {
namespace {

template <typename T>
T load(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void store(std::byte* address, T value) {
  std::memcpy(address, &value, sizeof value);
}

template <typename T>
T saturate(double value) {
  if (std::isnan(value)) return 0;
  using Limits = std::numeric_limits<T>;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  return static_cast<T>(std::max(std::rint(value), static_cast<double>(Limits::lowest())));
}

std::size_t byte_offset(const Array& array, std::int64_t index) {
  const std::size_t offset = static_cast<std::size_t>(index) * size_of(array.dtype);
  if (index < 0 || offset >= array.bytes.size()) {
    throw std::out_of_range(fmt::format("element {} of an array of {}", index, array.count()));
  }
  return offset;
}

}  // namespace

double half_to_double(std::uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  const double sign = 1 - 2 * (bits >> 15);
  if (exponent == 31) return std::copysign(fraction == 0 ? HUGE_VAL : std::nan(""), sign);
  if (exponent == 0) return sign * fraction * 0x1p-24;
  return sign * (1024 + fraction) * (1 << exponent) * 0x1p-25;
}

std::uint16_t double_to_half(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520) return sign | 0x7c00;
  // A significand that rounds up to 2048 carries into the exponent.
  const int exponent = std::max(std::ilogb(magnitude), -14);
  const double significand = std::rint(magnitude * 0x1p24 / (1 << (exponent + 14)));
  return sign | (((exponent + 14) << 10) + static_cast<int>(significand));
}

Array Array::zeros(DType dtype, std::vector<std::int64_t> sizes) {
  Array array{dtype, std::move(sizes), {}};
  array.bytes.resize(static_cast<std::size_t>(array.count()) * size_of(dtype));
  return array;
}

std::int64_t Array::count() const {
  std::int64_t product = 1;
  for (const std::int64_t size : sizes) product *= size;
  return product;
}

double Array::get(std::int64_t index) const {
  const std::byte* address = &bytes[byte_offset(*this, index)];
  switch (dtype) {
    case DType::F32:
      return load<float>(address);
    case DType::F64:
      return load<double>(address);
    case DType::F16:
      return half_to_double(load<std::uint16_t>(address));
    case DType::S64:
      return static_cast<double>(load<std::int64_t>(address));
    case DType::Bool:
    case DType::U8:
      return load<std::uint8_t>(address);
    case DType::S8:
      return load<std::int8_t>(address);
    case DType::U16:
      return load<std::uint16_t>(address);
    case DType::S16:
      return load<std::int16_t>(address);
    case DType::U32:
      return load<std::uint32_t>(address);
    case DType::U64:
      return static_cast<double>(load<std::uint64_t>(address));
    case DType::S32:
      break;
  }
  return load<std::int32_t>(address);
}

void Array::set(std::int64_t index, double value) {
  std::byte* address = &bytes[byte_offset(*this, index)];
  switch (dtype) {
    case DType::F32:
      return store(address, static_cast<float>(value));
    case DType::F64:
      return store(address, value);
    case DType::F16:
      return store(address, double_to_half(value));
    case DType::U8:
      return store(address, saturate<std::uint8_t>(value));
    case DType::S8:
      return store(address, saturate<std::int8_t>(value));
    case DType::S32:
      return store(address, saturate<std::int32_t>(value));
    case DType::S64:
      return store(address, saturate<std::int64_t>(value));
    case DType::U16:
      return store(address, saturate<std::uint16_t>(value));
    case DType::S16:
      return store(address, saturate<std::int16_t>(value));
    case DType::U32:
      return store(address, saturate<std::uint32_t>(value));
    case DType::U64:
      return store(address, saturate<std::uint64_t>(value));
    case DType::Bool:
      return store<std::uint8_t>(address, value != 0 ? 1 : 0);
  }
}

Number Array::number(std::int64_t index) const {
  if (!is_wide_integer(dtype)) return get(index);
  const std::byte* address = &bytes[byte_offset(*this, index)];
  return dtype == DType::S64 ? static_cast<Number>(load<std::int64_t>(address))
                             : static_cast<Number>(load<std::uint64_t>(address));
}

void Array::set_number(std::int64_t index, Number value) {
  if (dtype == DType::S64 && std::abs(value) < 0x1p63L) {
    store(&bytes[byte_offset(*this, index)], static_cast<std::int64_t>(std::rint(value)));
  } else if (dtype == DType::U64 && value >= 0 && value < 0x1p64L) {
    store(&bytes[byte_offset(*this, index)], static_cast<std::uint64_t>(std::rint(value)));
  } else {
    set(index, static_cast<double>(value));
  }
}

Array Array::transposed(const std::vector<int>& order) const {
  const int rank = static_cast<int>(sizes.size());
  std::vector<std::int64_t> strides(rank, 1);
  for (int axis = rank - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * sizes[axis];
  std::vector<std::int64_t> new_sizes(rank);
  for (int axis = 0; axis < rank; ++axis) new_sizes[axis] = sizes.at(order.at(axis));

  Array result = zeros(dtype, new_sizes);
  const std::size_t element = size_of(dtype);
  std::vector<std::int64_t> position(rank, 0);
  std::int64_t source = 0;
  for (std::size_t target = 0; target < result.bytes.size(); target += element) {
    std::memcpy(&result.bytes[target], &bytes[byte_offset(*this, source)], element);
    for (int axis = rank - 1; axis >= 0; --axis) {
      source += strides[order[axis]];
      if (++position[axis] < new_sizes[axis]) break;
      source -= position[axis] * strides[order[axis]];
      position[axis] = 0;
    }
  }
  return result;
}

Array Array::converted(DType to) const {
  if (to == dtype) return *this;
  Array result = zeros(to, sizes);
  for (std::int64_t i = 0, end = count(); i < end; ++i) result.set(i, get(i));
  return result;
}

void check_array(const Array& array, DType dtype, const std::vector<std::int64_t>& sizes,
                 const std::string& what) {
  if (array.dtype != dtype) {
    throw InputError(
        fmt::format("{}: has type {}, but the kernel takes {}; convert it with astype()", what,
                    name_of(array.dtype), name_of(dtype)));
  }
  if (array.sizes != sizes) {
    throw InputError(fmt::format("{}: has shape [{}], but the kernel takes [{}]", what,
                                 fmt::join(array.sizes, ", "), fmt::join(sizes, ", ")));
  }
}

}  // namespace convc
