// The flags that say how an ONNX model becomes kernels.
#pragma once

#include <string>
#include <vector>

#include "compiler/onnx/importer.h"
#include "tools/cli/subcommand.h"

namespace convc {

struct ModelOptions {
  std::vector<std::string> constants;
  std::string layout;
  std::string dtype;
  std::string precision;
  std::string prefix;

  Flags flags();

  [[nodiscard]] bool any_given() const;
  // Throws InputError for a malformed flag.
  [[nodiscard]] ImportOptions parsed() const;
};

// Whether the path ends in .onnx, in any case.
bool is_model_path(const std::string& path);

// One line, if the kernels do not compute the whole model.
void print_operators_left(const Model& model);

}  // namespace convc
