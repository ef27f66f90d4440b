#include "frontends/onnx/tensors.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <limits>
#include <memory>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"
#include "core/support/files.h"
#include "frontends/onnx/reader.h"

namespace convc {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;

[[noreturn]] void refuse(const TensorProto& tensor, const std::string& cause) {
  throw InputError(fmt::format("tensor \"{}\": {}", tensor.name(), cause));
}

std::string external_entry(const TensorProto& tensor, const std::string& key) {
  for (const auto& entry : tensor.external_data()) {
    if (entry.key() == key) return entry.value();
  }
  return {};
}

std::uint64_t external_number(const TensorProto& tensor, const std::string& key,
                              std::uint64_t fallback) {
  const std::string text = external_entry(tensor, key);
  if (text.empty()) return fallback;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || *end != '\0') {
    refuse(tensor, fmt::format("its external data has the {} \"{}\"", key, text));
  }
  return number;
}

bool contains(const fs::path& folder, const fs::path& file) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first ==
         folder.end();
}

std::string read_external(const TensorProto& tensor, const fs::path& model, std::uint64_t needed) {
  const fs::path file = external_file(tensor, model);
  const std::uint64_t offset = external_number(tensor, "offset", 0);
  const std::uint64_t length = external_number(tensor, "length", needed);
  const std::uint64_t size = fs::file_size(file);
  if (offset > size || length > size - offset) {
    refuse(tensor, fmt::format("its external data {} is truncated: it has {} bytes, and the tensor "
                               "takes {} from offset {}",
                               file.string(), size, length, offset));
  }
  std::string bytes(length, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(bytes.data(), static_cast<std::streamsize>(length))) {
    refuse(tensor, fmt::format("its external data {} cannot be read", file.string()));
  }
  return bytes;
}

// Narrow types take the low bytes of each wider number.
template <typename Numbers>
std::string bytes_of(const Numbers& numbers, std::size_t element_size) {
  std::string bytes;
  for (const auto& number : numbers) {
    bytes.append(reinterpret_cast<const char*>(&number), element_size);
  }
  return bytes;
}

std::string listed_bytes(const TensorProto& tensor, std::size_t element_size) {
  switch (tensor.data_type()) {
    case TensorProto::FLOAT:
      return bytes_of(tensor.float_data(), element_size);
    case TensorProto::DOUBLE:
      return bytes_of(tensor.double_data(), element_size);
    case TensorProto::INT64:
      return bytes_of(tensor.int64_data(), element_size);
    case TensorProto::UINT32:
    case TensorProto::UINT64:
      return bytes_of(tensor.uint64_data(), element_size);
    default:
      return bytes_of(tensor.int32_data(), element_size);
  }
}

std::int64_t element_count(const TensorProto& tensor) {
  constexpr std::int64_t kLimit = std::numeric_limits<std::int32_t>::max();
  std::int64_t count = 1;
  for (const std::int64_t size : tensor.dims()) {
    if (size < 0 || size > kLimit || (count *= size) > kLimit) {
      refuse(tensor, fmt::format("its sizes [{}] are negative or exceed 2^31 - 1 elements",
                                 fmt::join(tensor.dims(), ", ")));
    }
  }
  return count;
}

// Two elements of 4 bits share a byte.
std::string stored_bytes(const TensorProto& tensor, const fs::path& model, int element_bits) {
  const std::size_t needed = (element_count(tensor) * element_bits + 7) / 8;
  std::string bytes = tensor.data_location() == TensorProto::EXTERNAL
                          ? read_external(tensor, model, needed)
                      : tensor.has_raw_data() ? tensor.raw_data()
                                              : listed_bytes(tensor, (element_bits + 7) / 8);
  if (bytes.size() != needed) {
    refuse(tensor, fmt::format("it holds {} bytes, but {} of sizes [{}] takes {}", bytes.size(),
                               name_of(ElementType{tensor.data_type()}),
                               fmt::join(tensor.dims(), ", "), needed));
  }
  return bytes;
}

Array to_array(const TensorProto& tensor, const fs::path& model) {
  const DType dtype = dtype_of(ElementType{tensor.data_type()});
  const std::string bytes = stored_bytes(tensor, model, 8 * size_of(dtype));
  const auto* first = reinterpret_cast<const std::byte*>(bytes.data());
  return {dtype, {tensor.dims().begin(), tensor.dims().end()}, {first, first + bytes.size()}};
}

Array to_computed_array(const TensorProto& tensor, const fs::path& model) {
  const ElementType type{tensor.data_type()};
  if (type == ElementType::F16) return to_array(tensor, model).converted(DType::F32);
  const auto range = range_of_narrow_integers(type);
  if (find_dtype(type) || (!range && type != ElementType::BF16)) return to_array(tensor, model);

  const int bits = bits_in(type);
  const std::string bytes = stored_bytes(tensor, model, bits);
  Array array =
      Array::zeros(range ? DType::S32 : DType::F32, {tensor.dims().begin(), tensor.dims().end()});
  for (std::int64_t i = 0, count = array.count(); i < count; ++i) {
    std::uint32_t word = 0;
    std::memcpy(&word, &bytes[i * bits / 8], (bits + 7) / 8);
    if (bits == 4) word = word >> (i % 2 * 4) & 15;
    if (!range) word <<= 16;
    if (range && static_cast<int>(word) > range->second) word -= 1U << bits;
    std::memcpy(&array.bytes[i * sizeof word], &word, sizeof word);
  }
  return array;
}

}  // namespace

StoredTensor stored_tensor(TensorProto tensor, const fs::path& model) {
  const auto held = std::make_shared<const TensorProto>(std::move(tensor));
  return {ElementType{held->data_type()}, {held->dims().begin(), held->dims().end()}, [=] {
            return to_computed_array(*held, model);
          }};
}

fs::path external_file(const TensorProto& tensor, const fs::path& model) {
  const fs::path location = fs::path(external_entry(tensor, "location")).lexically_normal();
  if (location.empty()) refuse(tensor, "its external data has no location");
  const std::string leaves =
      fmt::format("its external data \"{}\" leaves the model's folder", location.string());
  if (location.is_absolute() || *location.begin() == "..") refuse(tensor, leaves);

  fs::path file = model.parent_path() / location;
  std::error_code error;
  if (!fs::is_regular_file(file, error)) {
    refuse(tensor, fmt::format("its external data {} is missing", file.string()));
  }
  // In a download cache, model and data are both links into one other folder.
  const fs::path real_file = fs::canonical(file);
  if (!contains(fs::canonical(fs::absolute(model).parent_path()), real_file) &&
      !contains(fs::canonical(model).parent_path(), real_file)) {
    refuse(tensor, leaves + " through a link");
  }
  return file;
}

TensorProto dense_tensor(const onnx::SparseTensorProto& sparse, const fs::path& model,
                         std::int64_t& room) {
  const Array values = to_array(sparse.values(), model);
  const Array indices = to_array(sparse.indices(), model);
  TensorProto dense;
  dense.set_name(sparse.values().name());
  dense.set_data_type(sparse.values().data_type());
  *dense.mutable_dims() = sparse.dims();
  const std::int64_t count = element_count(dense);
  if ((room -= count) < 0) refuse(dense, "the sparse tensors exceed the limit of 2^29 elements");
  // Each value has one flat index, or one for each axis.
  const std::vector<std::int64_t> sizes =
      indices.sizes.size() == 2 ? std::vector(dense.dims().begin(), dense.dims().end())
                                : std::vector{count};
  if (is_floating(indices.dtype) ||
      indices.count() != values.count() * static_cast<std::int64_t>(sizes.size()))
    refuse(dense, "its sparse indices do not match its values");
  const std::size_t element = size_of(values.dtype);
  std::string& bytes = *dense.mutable_raw_data();
  bytes.resize(count * element);
  for (std::int64_t i = 0, next = 0; i < values.count(); ++i) {
    std::int64_t flat = 0;
    for (const std::int64_t size : sizes) {
      const auto index = static_cast<std::int64_t>(indices.number(next++));
      if (index < 0 || index >= size)
        refuse(dense, fmt::format("its sparse index {} is outside a size of {}", index, size));
      flat = flat * size + index;
    }
    std::memcpy(&bytes[flat * element], &values.bytes[i * element], element);
  }
  return dense;
}

StoredTensor read_onnx_tensor(const fs::path& path) {
  TensorProto tensor;
  if (!tensor.ParseFromString(read_file(path)) || !tensor.has_data_type())
    throw InputError(fmt::format("{} is truncated, or is not an ONNX tensor", path.string()));
  return stored_tensor(std::move(tensor), path);
}

}  // namespace convc
