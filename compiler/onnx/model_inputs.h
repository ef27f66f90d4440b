// The types and sizes of a whole model's inputs, from the file and the user's flags.
#pragma once

#include "compiler/onnx/shapes.h"
#include "compiler/onnx/translation.h"
#include "compiler/onnx/whole_model.h"

namespace convc {

// Works out what is known of tensors inside the model, for parts that begin there.
class InnerTensors {
 public:
  explicit InnerTensors(const FlatGraph& model) : model_(model) {}

  std::optional<InputType> type_of(const std::string& tensor);

 private:
  const FlatGraph& model_;
  std::optional<Translation> upstream_;
  std::optional<Shapes> inferred_;
};

// Throws InputError for a flag that fits no input, and for an input whose rank is unknown.
std::map<std::string, InputType> input_types(const FlatGraph& model, const FlatGraph::Part& part,
                                             const WholeImportOptions& options,
                                             InnerTensors& inner);

// Moves the channels last in the inputs and outputs that a convolution reads or writes, directly
// or through operators that leave axes where they are.
void put_channels_last(const FlatGraph::Part& part, Builder& builder);

}  // namespace convc
