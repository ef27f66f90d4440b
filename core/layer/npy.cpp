// NumPy's .npy format: a magic string, a version, the header's length, a header that is a Python
// dictionary with the keys descr, fortran_order and shape, then the elements.
#include "core/layer/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>

#include "core/support/error.h"
#include "core/support/files.h"

namespace convc {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// In the order of DType, which counts from 1.
constexpr std::string_view kTypeCodes[] = {"f4", "f2", "u1", "i1", "i4", "i8",
                                           "b1", "f8", "u2", "i2", "u4", "u8"};

void skip(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

std::string_view take(std::string_view& text, std::size_t count) {
  if (text.size() < count) throw InputError("the file is truncated in its header");
  const std::string_view front = text.substr(0, count);
  text.remove_prefix(count);
  return front;
}

// Leaves the elements in `file`.
std::string_view take_header(std::string_view& file) {
  if (file.empty()) throw InputError("the file is empty");
  if (file.substr(0, 2) == "PK") throw InputError("this is an .npz archive, not a .npy file");
  if (file.substr(0, kMagic.size()) != kMagic.substr(0, file.size())) {
    throw InputError("not a .npy file");
  }
  take(file, kMagic.size());
  const int version = static_cast<unsigned char>(take(file, 2)[0]);
  if (version < 1 || version > 3) {
    throw InputError(fmt::format(".npy version {} is not supported; 1 to 3 are", version));
  }
  const std::string_view length_bytes = take(file, version == 1 ? 2 : 4);
  std::uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  return take(file, length);
}

// The header from the start of this key's value.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t found = header.find(key);
  if (found == std::string_view::npos) throw InputError(fmt::format("the header has no {}", key));
  header.remove_prefix(found + key.size());
  skip(header, "'\": ");
  return header;
}

// NumPy's name for a type code such as f8.
std::string numpy_name(std::string_view code) {
  constexpr std::string_view kLetters = "fiucb";
  constexpr std::string_view kFamilies[] = {"float", "int", "uint", "complex", "bool"};
  const std::size_t family = code.size() < 2 ? std::string_view::npos : kLetters.find(code[0]);
  if (family == std::string_view::npos) return fmt::format("{:?}", code.substr(0, 16));
  if (code[0] == 'b') return "bool";
  std::uint8_t bytes = 0;
  std::from_chars(code.data() + 1, code.data() + code.size(), bytes);
  return fmt::format("{}{}", kFamilies[family], 8 * bytes);
}

DType parse_type(std::string_view descr) {
  if (descr.substr(0, 1) == "[") throw InputError("structured arrays are not supported");
  skip(descr, "<>|=");
  const std::string_view code = descr.substr(0, descr.find_first_of("'\""));
  for (std::size_t i = 0; i < std::size(kTypeCodes); ++i) {
    if (code == kTypeCodes[i]) return static_cast<DType>(i + 1);
  }
  throw InputError(
      fmt::format("has type {}, but convc reads float32 (f32), float16 (f16), float64 (f64), "
                  "integers of 8 to 64 bits and bool; convert it with astype()",
                  numpy_name(code)));
}

std::vector<std::int64_t> parse_shape(std::string_view text) {
  std::vector<std::int64_t> sizes;
  double product = 1;
  for (skip(text, "( "); text.substr(0, 1) != ")"; skip(text, "L, ")) {
    std::int64_t size = -1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
    if (size < 0) throw InputError("the header's shape is malformed");
    product *= static_cast<double>(std::max<std::int64_t>(size, 1));
    if (product > 0x1p60) throw InputError("the header's shape is too large");
    text.remove_prefix(end - text.data());
    sizes.push_back(size);
  }
  return sizes;
}

}  // namespace

Array parse_npy(std::string_view file) {
  const std::string_view header = take_header(file);
  const std::string_view descr = value_of(header, "descr");
  Array array{parse_type(descr), parse_shape(value_of(header, "shape")), {}};
  const int element = size_of(array.dtype);
  const std::size_t expected = array.count() * element;
  if (file.size() != expected) {
    throw InputError(fmt::format("the file is {}: shape [{}] of {} takes {} bytes, but it has {}",
                                 file.size() < expected ? "truncated" : "too long",
                                 fmt::join(array.sizes, ", "), name_of(array.dtype), expected,
                                 file.size()));
  }
  const auto* data = reinterpret_cast<const std::byte*>(file.data());
  array.bytes.assign(data, data + expected);
  if (descr[0] == '>') {
    for (auto at = array.bytes.begin(); at != array.bytes.end(); at += element) {
      std::reverse(at, at + element);
    }
  }
  if (value_of(header, "fortran_order").substr(0, 4) != "True") return array;
  std::reverse(array.sizes.begin(), array.sizes.end());
  std::vector<int> order(array.sizes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  return array.transposed(order);
}

Array read_npy(const std::filesystem::path& path) {
  const std::string file = read_file(path);
  try {
    return parse_npy(file);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", path.string(), error.what()));
  }
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  std::string header = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      size_of(array.dtype) == 1 ? '|' : '<', kTypeCodes[static_cast<int>(array.dtype) - 1],
      fmt::join(array.sizes, ", "), array.sizes.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  std::string file(kMagic);
  file += {1, 0, static_cast<char>(header.size() & 255), static_cast<char>(header.size() >> 8)};
  file += header;
  file.append(reinterpret_cast<const char*>(array.bytes.data()), array.bytes.size());
  replace_file(path, file);
}

}  // namespace convc
