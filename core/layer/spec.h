// A Spec is one spec file: the kernels that become one library.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/layer/array.h"
#include "core/layer/problem.h"

namespace convc {

// Weights in the Problem's weights_layout, and the bias where the Problem has one.
struct Constants {
  Array weights;
  std::optional<Array> bias;
};

struct Kernel {
  Problem problem;
  // Present where the weights are known at build time.
  std::optional<Constants> constants;
};

struct Spec {
  std::string name;  // a C identifier
  std::string description;
  std::vector<Kernel> kernels;
  std::vector<std::filesystem::path> data_files{};  // that constants were read from
};

// These throw InputError, naming the file, the kernel, the key and the value.
Spec read_spec(const std::filesystem::path& path);
// `origin` names the text in errors, gives the default name and anchors relative paths.
Spec parse_spec(std::string_view text, const std::filesystem::path& origin);
// Checks a Problem that did not come from a spec file against the same rules and limits.
void validate(const Problem& problem);

// One line of JSON that parses back to the same Problem, without keys that hold their default.
std::string to_json_text(const Problem& problem, const std::string& weights_file = {},
                         const std::string& bias_file = {});

}  // namespace convc
