// Reads an ONNX model, or a part of it, as one graph of primitives.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/graph/graph.h"

namespace convc {

struct WholeImportOptions {
  std::map<std::string, std::filesystem::path> constants;  // as in ImportOptions
  // By input; an empty name stands for the only input. In `shapes`, -1 is given at run time.
  std::map<std::string, std::vector<std::int64_t>> shapes, typical;
  // Like `typical`, but only for inputs that it does not name, and ignored where they do not fit.
  std::map<std::string, std::vector<std::int64_t>> examples;
  std::vector<std::string> from, to;
  Layout layout = Layout::NCHW;
  std::optional<DType>
      dtype{};  // F32 or F16, for weights and inner tensors; by default the model's
  std::vector<std::string> kept_in_f32{};  // nodes, or their outputs
  Precision precision = Precision::Accurate;
};

struct WholeModel {
  ir::Graph graph;
  std::vector<std::filesystem::path> data_files;
};

// The name of a tensor or node, as a shell takes it.
std::string as_argument(const std::string& name);

// Throws one InputError that lists every node at fault, and the largest part that would compile.
WholeModel import_whole_model(const std::filesystem::path& path,
                              const WholeImportOptions& options = {});

}  // namespace convc
