// Catch2, version 2 or 3, and the checks that many tests share.
#pragma once

#if __has_include(<catch2/catch_test_macros.hpp>)
#include <catch2/catch_test_macros.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <filesystem>
#include <string>
#include <vector>

#include "core/layer/array.h"
#include "core/layer/spec.h"
#include "core/support/error.h"

namespace convc {

inline std::filesystem::path source_path(const std::string& relative) {
  return std::filesystem::path(CONVC_SOURCE_DIR) / relative;
}

inline void check_mentions(const std::string& text, const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    INFO("looking for `" << part << "` in: " << text);
    CHECK(text.find(part) != std::string::npos);
  }
}

// The message of the error that `action` must throw.
template <typename Error = InputError, typename Action>
std::string error_from(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  FAIL("no error was thrown");
  return {};
}

// A spec of one kernel named k. `keys` is the rest of its JSON object.
inline std::string spec_text(const std::string& keys) {
  return R"({"kernels": [{"name": "k", )" + keys + "}]}";
}

inline Problem problem_from(const std::string& keys) {
  return parse_spec(spec_text(keys), "test.json").kernels[0].problem;
}

// Repeats `values` until the array is full.
inline Array array_of(DType dtype, const std::vector<std::int64_t>& sizes,
                      const std::vector<double>& values) {
  Array array = Array::zeros(dtype, sizes);
  for (std::int64_t i = 0; i < array.count(); ++i) array.set(i, values[i % values.size()]);
  return array;
}

inline std::vector<double> values_of(const Array& array) {
  std::vector<double> values(array.count());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = array.get(i);
  return values;
}

}  // namespace convc
