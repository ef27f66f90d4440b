// What the whole-model graph knows of the tensors that kernels read.
//
// An app computes the nodes that were left to it, so a kernel must absorb just the nodes that it
// always has. These sizes and constants therefore go into a layer only once that is decided.
#pragma once

#include "compiler/onnx/importer.h"
#include "compiler/onnx/layer.h"
#include "compiler/onnx/translation.h"

namespace convc {

class KnownTensors {
 public:
  KnownTensors(const Graph& graph, const ImportOptions& options);

  // Sizes that were wrongly taken as fixed are mended. Those that come at run time still do.
  [[nodiscard]] Shapes corrected(Shapes shapes) const;
  [[nodiscard]] Shapes at_typical_sizes(Shapes shapes) const;
  // Gives weights or a bias the value that the graph computes from constants.
  void complete(Operand& operand) const;

 private:
  [[nodiscard]] const ir::Value* find(const std::string& tensor) const;

  const Graph& graph_;
  bool has_typical_;
  Translation translation_;
};

}  // namespace convc
