// One node of a model while it is lowered to primitives, and the table of operators that can be.
#pragma once

#include "frontends/operators/builder.h"
#include "frontends/operators/source_model.h"

namespace convc {

// Every accessor throws InputError for a node that lacks what is asked for.
struct Operator {
  Builder& builder;
  const SourceNode& node;
  int opset;
  std::vector<ir::ValueId> inputs;  // kNoValue where one is left out
  std::vector<bool> is_half;        // of each input: whether it is F16 in the model, and F32 here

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
  // The elements of an input that decides a size, so may not depend on data.
  [[nodiscard]] SizeValues known(std::size_t index) const;
  // A list that older opsets give as an attribute, and newer ones as an input.
  [[nodiscard]] std::optional<ir::Shape> sizes(const std::string& attribute,
                                               std::size_t index) const;
  [[nodiscard]] std::optional<std::vector<std::int64_t>> numbers(const std::string& attribute,
                                                                 std::size_t index) const;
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

using Results = std::vector<ir::ValueId>;
using OperatorLowering = std::function<Results(const Operator&)>;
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

// With `counts_overhang`, a last window's taps beyond the padding count as padding does.
Results average_pool(const Operator& op, bool counts_overhang);

// An operator of another domain than the standard one has that before its name.
const std::map<std::string, OperatorLowering>& all_operators();

}  // namespace convc
