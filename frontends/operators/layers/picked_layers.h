// A model's convolutions as kernels, and what is left to the app.
#pragma once

#include "core/layer/spec.h"
#include "frontends/operators/source_model.h"

namespace convc {

// One node that the app computes, or one kernel with the nodes that it replaces.
struct PickedStep {
  std::string kernel;  // empty for the app's steps
  std::string op;
  std::vector<std::string> nodes;
  // The graph's tensors. A kernel's inputs are indexed by KernelInput, and empty where it has no
  // such input or holds it as a constant.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  int rank = 4;  // of a kernel's input in the model: 3 for a 1D layer, else 4
  // Where only one of the two is a constant, so that the Kernel can hold neither.
  std::optional<Array> lone_weights{};
  std::optional<Array> lone_bias{};

  enum KernelInput : std::uint8_t { kInput, kResidual, kWeights, kBias, kKernelInputs };
};

struct PickedLayers {
  Spec spec;
  std::vector<PickedStep> steps;  // in an order in which they can run
};

// The spec has no name yet. Throws InputError, naming the node and the cause.
PickedLayers pick_layers(const SourceModel& model, const ImportOptions& options);

// Writes NAME.json, a .npy file for each constant, and the steps as NAME.graph.json, creating the
// folder. A failure leaves the folder as it was.
void write_layers(const PickedLayers& picked, const std::filesystem::path& folder);

// Such as "1 Gemm, 2 MaxPool", or empty where the kernels compute the whole model.
std::string operators_left(const PickedLayers& picked);

}  // namespace convc
