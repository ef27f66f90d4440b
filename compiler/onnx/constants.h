// The tensors whose values are known at build time: stored ones, and what the few operators that
// exporters leave in front of weights make of them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "compiler/onnx/graph.h"
#include "core/layer/array.h"

namespace convc {

class ConstantFolder {
 public:
  explicit ConstantFolder(const Graph& graph) : graph_(graph) {}

  // nullptr where the value is not known. Throws InputError for a damaged tensor.
  const Array* find(const std::string& tensor);
  // The value of a known tensor of one element.
  std::optional<double> scalar(const std::string& tensor);

 private:
  std::optional<Array> evaluate(const Node& node);
  std::optional<Array> reshape(const Node& node, const Array& data);
  std::optional<Array> convert_quantized(const Node& node, const Array& data);

  const Graph& graph_;
  std::map<std::string, std::optional<Array>> values_;
  int depth_ = 0;
};

}  // namespace convc
