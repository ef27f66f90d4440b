// One node of a model while it is lowered to primitives, and the table of operators that can be.
#pragma once

#include "frontends/operators/builder.h"
#include "frontends/operators/source_model.h"

namespace convc {

using Results = std::vector<ir::ValueId>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

// Every accessor throws InputError for a node that lacks what is asked for.
struct Operator {
  Builder& builder;
  const SourceNode& node;
  int opset;
  std::vector<ir::ValueId> inputs;  // kNoValue where one is left out
  std::vector<bool> is_half;        // of each input: whether it is F16 in the model, and F32 here
  // Lowers one of the node's subgraphs, for these of its inputs, and gives its outputs.
  std::function<Results(const std::string& attribute, const Results&)> call{};

  // Lowers another operator of the newest opset, as a part of this node.
  [[nodiscard]] Results as(const std::string& name, const Results& operands,
                           const Attributes& attributes = {}) const;

  [[nodiscard]] bool has_input(std::size_t index) const {
    return index < inputs.size() && inputs[index] != ir::kNoValue;
  }
  [[nodiscard]] ir::ValueId input(std::size_t index) const;
  [[nodiscard]] ir::Shape shape(std::size_t index) const { return builder.shape(input(index)); }
  [[nodiscard]] int rank(std::size_t index) const { return builder.rank(input(index)); }
  [[nodiscard]] DType type(std::size_t index) const { return builder.type(input(index)); }
  [[nodiscard]] ir::Formula element(std::size_t index) const {
    return builder.graph.element(input(index));
  }
  [[nodiscard]] ir::Formula element(std::size_t index, const ir::Formulas& position) const {
    return builder.graph.element(input(index), position);
  }
  // The only element of an input, which may be computed at run time.
  [[nodiscard]] ir::Formula scalar(std::size_t index) const;
  // The elements of an input that decides a size.
  [[nodiscard]] SizeValues known(std::size_t index) const;
  // A list that older opsets give as an attribute, and newer ones as an input.
  [[nodiscard]] std::optional<ir::Shape> sizes(const std::string& attribute,
                                               std::size_t index) const;
  [[nodiscard]] std::optional<std::vector<std::int64_t>> numbers(const std::string& attribute,
                                                                 std::size_t index) const;
  // The only element of an input that must be a constant.
  [[nodiscard]] double fixed_number(std::size_t index) const;
  // Throws SizeFault unless the input has from `least` to `most` axes.
  void check_rank(std::size_t index, int least, int most = 0) const;
  [[nodiscard]] bool wants_output(std::size_t index) const {
    return index < node.outputs.size() && !node.outputs[index].empty();
  }
  [[nodiscard]] int output_count() const { return static_cast<int>(node.outputs.size()); }

  [[nodiscard]] bool has(const std::string& name) const { return node.find(name) != nullptr; }
  template <typename T>
  [[nodiscard]] T required(const std::string& name) const {
    if (!has(name)) throw InputError("it lacks the attribute " + name);
    return node.get<T>(name);
  }
  [[nodiscard]] std::int64_t integer(const std::string& name) const {
    return required<std::int64_t>(name);
  }
  [[nodiscard]] std::int64_t integer(const std::string& name, std::int64_t fallback) const {
    return node.get(name, fallback);
  }
  [[nodiscard]] float real(const std::string& name, float fallback) const {
    return node.get(name, fallback);
  }
  [[nodiscard]] std::vector<std::int64_t> integers(const std::string& name) const {
    return node.get<std::vector<std::int64_t>>(name);
  }
  [[nodiscard]] std::vector<float> reals(const std::string& name) const {
    return required<std::vector<float>>(name);
  }
  // `count` numbers of at least `lowest`, which is also their default.
  [[nodiscard]] std::vector<int> per_axis(const std::string& name, std::size_t count,
                                          int lowest) const;
  // One of `choices`, of which the first is the default.
  [[nodiscard]] std::string word(const std::string& attribute,
                                 const std::vector<std::string>& choices) const;
};

int checked_int(std::int64_t value, std::int64_t lowest, const std::string& what);
// An axis that may count from the end.
int axis_within(std::int64_t axis, int rank);
// Distinct ones, in the order given.
std::vector<int> axes_within(const std::vector<std::int64_t>& axes, int rank);
// first, first + 1 and so on, below `end`.
std::vector<int> axis_range(int first, int end);

using Operators = std::vector<std::pair<std::string, OperatorLowering>>;

// One for each file of lowerings/.
Operators activation_operators();
Operators elementwise_operators();
Operators indexing_operators();
Operators integer_product_operators();
Operators movement_operators();
Operators norm_operators();
Operators product_operators();
Operators quantized_operators();
Operators reduction_operators();
Operators resize_operators();
Operators shape_operators();
Operators window_operators();

// The kernels of --layers are picked without these; see translate_for_layers().
Operators attention_operators();
Operators control_operators();
Operators detection_operators();
Operators einsum_operators();
Operators function_operators();
Operators fused_operators();
Operators pattern_operators();
Operators picking_operators();
Operators random_operators();
Operators recurrent_operators();
Operators sampling_operators();
Operators scatter_operators();
Operators sequence_operators();
Operators signal_operators();
Operators unfolding_operators();

// An operator of another domain than the standard one has that before its name.
const std::map<std::string, OperatorLowering>& all_operators(bool is_for_layers = false);

// What several files of lowerings/ share.

// For at least so many inputs, which `combine` gets as they are broadcast.
OperatorLowering broadcasting(
    std::size_t least,
    const std::function<ir::Formula(const Operator&, const ir::Formulas&)>& combine);
ir::ValueId concatenated(Builder& b, const Results& parts, int axis);
// The lengths must add up to the axis's.
Results split_into(Builder& b, ir::ValueId value, int axis, const ir::Shape& lengths);
// With `counts_overhang`, a last window's taps beyond the padding count as padding does.
Results average_pool(const Operator& op, bool counts_overhang);
Results lp_pool(const Operator& op);
// Indices that a run fails on unless they lie from -whole to whole - 1.
ir::ValueId checked_indices(const Operator& op, ir::ValueId indices, const ir::Dim& whole);
// One of those as a position, from 0 up.
ir::Formula index_within(ir::Formula index, const ir::Dim& whole);
// Where in input 0 each of the indices in input 1 points: along one axis, or as the tuples along
// its last.
ir::Formulas indexed_position(const Operator& op, int axis);
ir::Formulas indexed_tuple(const Operator& op, int first_axis);
// One item's length, from an input with one for each. A run fails unless all are from 0 to `most`.
ir::Formula checked_length(const Operator& op, std::size_t input, const ir::Dim& items,
                           const ir::Dim& most, ir::Formula item);
// The cumulative sum or product along an axis.
ir::ValueId accumulated(Builder& b, ir::ValueId value, int axis, ir::Reducer reducer);
// The positions of a flat index, and the flat index of the result's position.
ir::Formulas unflattened(ir::Formula flat, const ir::Shape& shape);
ir::Formula flattened(const ir::Formulas& position, const ir::Shape& shape);

}  // namespace convc
