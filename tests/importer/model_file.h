// Models for tests, written in ONNX's text syntax.
#pragma once

#include <onnx/defs/parser.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "core/support/files.h"
#include "frontends/onnx/import.h"
#include "tests/test.h"

namespace convc {

// With the versions of a recent exporter, which are newer than the library's.
inline onnx::ModelProto parse_model(const std::string& graph) {
  const std::string text = R"(<ir_version: 11, opset_import: ["" : 23]> model )" + graph;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, text.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model;
}

inline PickedLayers import_bytes(const std::string& bytes, const ImportOptions& options = {}) {
  const TemporaryFolder folder;
  replace_file(folder.path() / "model.onnx", bytes);
  return import_layers(folder.path() / "model.onnx", options);
}

inline PickedLayers import_text(const std::string& graph, const ImportOptions& options = {}) {
  return import_bytes(parse_model(graph).SerializeAsString(), options);
}

inline std::vector<double> weights_of(const Kernel& kernel) {
  return kernel.constants ? values_of(kernel.constants->weights) : std::vector<double>();
}

inline std::vector<double> bias_of(const Kernel& kernel) {
  if (!kernel.constants || !kernel.constants->bias) return {};
  return values_of(*kernel.constants->bias);
}

}  // namespace convc
