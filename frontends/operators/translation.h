// Lowers one part of a model to primitives, going on past the nodes that it cannot lower.
#pragma once

#include "frontends/operators/builder.h"
#include "frontends/operators/parts.h"

namespace convc {

struct InputType {
  DType type = DType::F32;
  std::vector<std::int64_t> sizes;        // each a number or kRunTimeSize
  std::vector<std::int64_t> typical{};    // may be empty, and then defaults are searched for
  std::vector<std::string> size_names{};  // may be empty
};
using InputTypes = std::map<std::string, InputType>;

// `sizes` may have kRunTimeSize.
bool sizes_fit(const std::vector<std::int64_t>& given, const std::vector<std::int64_t>& sizes);

// What the file declares of a tensor, if that is a DType and includes its rank. A size of 0 is
// open, as some exporters mean it.
std::optional<InputType> declared_type(const SourceModel& model, const std::string& tensor);
// The same for those of the part's inputs that have it.
InputTypes declared_inputs(const SourceModel& model, const ModelPart& part);

using Faults = std::map<const SourceNode*, std::string>;

struct Translation {
  Builder builder;
  std::map<std::string, ir::ValueId> tensors;
  std::set<std::string> halves;  // tensors that are F16 in the model, and F32 here
  // Why a node cannot be lowered. One whose inputs are unknown is checked only for its signature.
  Faults faults;
  // The first and the end of the graph's nodes that each lowered node added.
  std::map<const SourceNode*, std::pair<std::size_t, std::size_t>> primitives;
  bool is_over_limit = false;   // of folding, which then was not done
  std::size_t inner_nodes = 0;  // of subgraphs, each time that one was lowered

  // Only a tolerant translation has these.
  std::set<std::string> guessed;  // tensors that follow from one that stands in for an unknown one
  std::set<std::string> vague;    // tensors of which the file does not even show the rank
  std::map<std::pair<std::string, std::size_t>, ir::Dim> named_sizes;  // by name and axis

  [[nodiscard]] std::optional<ir::ValueId> find(const std::string& tensor) const;
  // Unknown for a tensor that was not worked out.
  [[nodiscard]] ElementType type_in_model(const std::string& tensor) const;
  // A new symbol, unless the translation is tolerant and that axis of another tensor has the name.
  ir::Dim open_size(const std::string& tensor, std::size_t axis, const std::string& name,
                    std::int64_t typical);
};

// `inputs` has an entry for each input of the part that is to be known.
Translation translate(const SourceModel& model, const ModelPart& part, InputTypes inputs,
                      bool is_for_stream = false);

// Works out all that it can of a model that need not run as a whole, and asks nothing of run-time
// sizes. An unknown tensor becomes an input, if its declaration, its operator or a convolution that
// reads it gives its rank. Only the picking of layers has an `after_node`, which may change what
// later nodes see.
using NodeHook = std::function<void(Translation&, const SourceNode&)>;
Translation translate_tolerantly(const SourceModel& model, const ModelPart& part, InputTypes inputs,
                                 const NodeHook& after_node = {});

}  // namespace convc
