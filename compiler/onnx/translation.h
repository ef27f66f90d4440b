// Lowers one part of a model to primitives, going on past the nodes that it cannot lower.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/onnx/builder.h"
#include "compiler/onnx/flat_graph.h"

namespace convc {

constexpr std::int64_t kRunTimeSize = -1;

struct InputType {
  DType type = DType::F32;
  std::vector<std::int64_t> sizes;    // each a number or kRunTimeSize
  std::vector<std::int64_t> typical;  // may be empty, and then defaults are searched for
};

// `sizes` may have kRunTimeSize.
bool sizes_fit(const std::vector<std::int64_t>& given, const std::vector<std::int64_t>& sizes);

struct Translation {
  Builder builder;
  std::map<std::string, ir::ValueId> tensors;
  std::set<std::string> halves;  // tensors that are F16 in the model, and F32 here
  // Why a node cannot be lowered. Nodes after one are checked only for being supported.
  std::map<const Node*, std::string> faults;
  bool is_over_limit = false;  // of folding, which then was not done

  [[nodiscard]] DType type_in_model(const std::string& tensor) const {
    return halves.count(tensor) > 0 ? DType::F16 : builder.type(tensors.at(tensor));
  }
};

// `inputs` has an entry for each input of the part that is to be known.
Translation translate(const FlatGraph& model, const FlatGraph::Part& part,
                      std::map<std::string, InputType> inputs);

// What the file declares of a tensor, if that includes its rank. Throws InputError for a type that
// whole models do not have.
std::optional<InputType> declared_input(const Graph& file, const std::string& tensor);

// Every tensor of the model that can be worked out from its declared inputs.
// `typical` is by input, as in ImportOptions.
Translation translate_leniently(
    const FlatGraph& model, const std::map<std::string, std::vector<std::int64_t>>& typical = {});

}  // namespace convc
