#include "frontends/operators/given_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/support/error.h"

namespace convc {
namespace {

using Numbers = std::vector<std::int64_t>;

std::optional<Number> number_in(const std::string& text) {
  std::error_code ignored;
  if (text.empty() || std::filesystem::exists(text, ignored)) return std::nullopt;
  if (text == "true" || text == "True") return 1;
  if (text == "false" || text == "False") return 0;
  char* end = nullptr;
  const Number number = std::strtold(text.c_str(), &end);
  return end == text.c_str() + text.size() ? std::optional(number) : std::nullopt;
}

StoredTensor as_stored(const Array& array) {
  const DType computed = array.dtype == DType::F16 ? DType::F32 : array.dtype;
  return {element_type_of(array.dtype), array.sizes, [=] { return array.converted(computed); }};
}

void check_fits(const StoredTensor& tensor, const DeclaredTensor& input, const std::string& flag) {
  if (tensor.type != input.type) {
    throw InputError(fmt::format("{}: the file holds {}, but the input is {}", flag,
                                 name_of(tensor.type), name_of(input.type)));
  }
  if (!input.sizes) return;
  // A scalar and a list of one stand for each other.
  const auto listed = [](const Numbers& sizes) { return sizes.empty() ? Numbers{1} : sizes; };
  const Numbers given = listed(tensor.sizes), wanted = listed(*input.sizes);
  const auto fits = [](std::int64_t size, std::int64_t own) { return own <= 0 || own == size; };
  if (std::equal(given.begin(), given.end(), wanted.begin(), wanted.end(), fits)) return;
  throw InputError(fmt::format("{}: the file has the sizes {}, but the input has {}", flag,
                               sizes_text(tensor.sizes), sizes_text(*input.sizes)));
}

}  // namespace

std::optional<Array> array_of_number(const std::string& text, DType dtype, Numbers sizes,
                                     const std::string& what) {
  const std::optional<Number> number = number_in(text);
  if (!number) return std::nullopt;
  for (const std::int64_t size : sizes) {
    if (size == 1 || size == kRunTimeSize) continue;
    throw InputError(fmt::format("{}: the input has the sizes {}, so it needs a file, not a number",
                                 what, sizes_text(sizes)));
  }
  sizes.assign(sizes.size(), 1);
  Array array = Array::zeros(dtype, std::move(sizes));
  array.set_number(0, *number);
  const Number held = array.number(0);
  if (is_floating(dtype) ? std::isinf(held) == std::isinf(*number) : held == *number) return array;
  throw InputError(
      fmt::format("{}: the input is {}, which cannot hold {}", what, name_of(dtype), text));
}

void supply_constants(SourceModel& model, const std::map<std::string, std::string>& constants,
                      const std::function<StoredTensor(const std::filesystem::path&)>& read_pb) {
  std::vector<std::string> names;
  for (const DeclaredTensor& input : model.inputs) names.push_back(input.name);
  for (const auto& [name, text] : constants) {
    const std::string flag = fmt::format("--constant {}={}", name, text);
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
      throw InputError(
          fmt::format("{}: the graph has no such input; it has {}", flag, fmt::join(names, ", ")));
    }
    const DeclaredTensor& input = model.inputs[found - names.begin()];
    StoredTensor& tensor = model.stored[name];
    if (number_in(text)) {
      const Numbers sizes = input.sizes.value_or(Numbers());
      tensor = as_stored(array_of_number(text, dtype_of(input.type), sizes, flag).value());
      continue;
    }
    const std::filesystem::path& file = model.data_files.emplace_back(text);
    tensor = file.extension() == ".pb" ? read_pb(file) : as_stored(read_npy(file));
    check_fits(tensor, input, flag);
  }
}

std::string sizes_text(const Numbers& sizes) {
  std::vector<std::string> words;
  for (const std::int64_t size : sizes)
    words.push_back(size == kRunTimeSize ? "?" : std::to_string(size));
  return fmt::format("[{}]", fmt::join(words, ", "));
}

}  // namespace convc
