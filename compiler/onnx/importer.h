// Turns the convolutions of an ONNX model into kernels, and says what is left to the app.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/layer/spec.h"

namespace convc {

struct ImportOptions {
  // Values for the graph's inputs, by name: .npy files, or .pb files that hold a TensorProto.
  std::map<std::string, std::filesystem::path> constants;
  Layout layout = Layout::NCHW;
  std::optional<Precision> precision;  // of every layer
  std::optional<DType> dtype;          // F32 or F16, for the layers that are not 8-bit
  std::string prefix;                  // begins every kernel's name
  // If any are named, convolutions that cannot be imported are an error only among these.
  std::vector<std::string> wanted;
  // The sizes to plan for, by input; an empty name stands for the only one.
  std::map<std::string, std::vector<std::int64_t>> typical{};
};

// One node that the app computes, or one kernel with the nodes that it replaces.
struct Step {
  std::string kernel;  // empty for the app's steps
  std::string op;
  std::vector<std::string> nodes;
  // The graph's tensors. A kernel's inputs are indexed by KernelInput, and empty where it has no
  // such input or holds it as a constant.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int rank = 4;  // of a kernel's input in the model: 3 for a 1D layer, else 4
  // Where only one of the two is a constant, so that the Kernel can hold neither.
  std::optional<Array> lone_weights;
  std::optional<Array> lone_bias;

  enum KernelInput : std::uint8_t { kInput, kResidual, kWeights, kBias, kKernelInputs };
};

struct Model {
  Spec spec;
  std::vector<Step> steps;  // in an order in which they can run
};

// Throws InputError, naming the file, the node and the cause.
Model import_model(const std::filesystem::path& path, const ImportOptions& options = {});

// Writes NAME.json, a .npy file for each constant, and the steps as NAME.graph.json, creating the
// folder. A failure leaves the folder as it was.
void write_model(const Model& model, const std::filesystem::path& folder);

// Such as "1 Gemm, 2 MaxPool", or empty where the kernels compute the whole model.
std::string operators_left(const Model& model);

}  // namespace convc
