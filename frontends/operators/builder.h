// Adds primitives to a graph, and works out at once whatever can be known while compiling.
// Constants fold by running the reference, so every operator that runs also folds.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/graph/graph.h"
#include "core/support/error.h"
#include "frontends/operators/element_types.h"
#include "frontends/operators/size_folding.h"

namespace convc {

// Elements of one folded constant, and operations spent on all of them.
constexpr std::int64_t kLargestFoldedConstant = std::int64_t{1} << 27;
constexpr std::int64_t kMostFoldingWork = std::int64_t{1} << 29;
// Of a size that the data decides: for planning, and for the first guess at a workspace.
constexpr std::int64_t kTypicalCount = 256;

// A node does not suit its inputs' sizes or ranks. In a branch, that fails only a run that takes
// it.
struct SizeFault : InputError {
  using InputError::InputError;
};

// A requirement that fixes a symbol, or that the typical sizes do not meet. Other sizes may do.
struct UnmetRequirement : SizeFault {
  UnmetRequirement(const std::string& message, ir::Requirement requirement)
      : SizeFault(message), requirement(std::move(requirement)) {}
  ir::Requirement requirement;
};

// Folding would pass one of those limits.
struct FoldingLimit : InputError {
  using InputError::InputError;
};

// real = (integer - zero_point) * scale. Each of the two has one element, or one for each index
// along `axis`, or with a `block` one for so many indices along it and each index of the others.
// With ir::kNoAxis, they are broadcast to the tensor.
struct Scaling {
  ir::ValueId scale = ir::kNoValue;
  ir::ValueId zero_point = ir::kNoValue;
  int axis = 0;
  std::int64_t block = 0;
};

struct Dequantized {
  ir::ValueId integers = ir::kNoValue;
  Scaling scaling;
};

// Every function throws InputError for what cannot be computed.
class Builder {
 public:
  ir::Graph graph;
  std::map<ir::ValueId, Dequantized> dequantized;   // see quantized_values.h
  std::map<ir::ValueId, ElementType> stored_types;  // of the constants that the file holds

  // A rehearsal stops folding large constants once that takes time, but still counts the work, so
  // that a model over the limit is refused at once. If it has put any off, its graph is of no use.
  bool rehearses = false;
  [[nodiscard]] bool has_put_off() const { return !put_off_.empty(); }
  // For a graph that will not run, and so needs no requirements of its run-time sizes.
  bool is_tolerant = false;
  bool is_for_layers = false;  // see translate_for_layers()
  bool is_for_stream = false;  // whose only loops are those along its open axis
  // Where a size decides between branches of two ranks, the typical sizes choose, unless this is
  // set.
  bool prefers_lower_rank = false;
  // The requirements of branches that a typical run takes, which the typical sizes do not meet.
  std::vector<ir::Requirement> wishes;
  // A sequence is a value without elements, which stands for these.
  std::map<ir::ValueId, std::vector<ir::ValueId>> sequences;

  // The model's node that the following primitives come from.
  void begin_node(const std::string& op, const std::string& label);

  [[nodiscard]] ir::Shape shape(ir::ValueId value) const { return graph.values[value].shape; }
  [[nodiscard]] int rank(ir::ValueId value) const { return graph.values[value].rank(); }
  [[nodiscard]] DType type(ir::ValueId value) const { return graph.values[value].type; }
  [[nodiscard]] const Array* constant(ir::ValueId value) const {
    return graph.values[value].constant.get();
  }
  // Empty for an input or a constant.
  [[nodiscard]] std::optional<ir::Node> producer(ir::ValueId value) const;
  // The elements, where they are constants or follow from the inputs' sizes.
  [[nodiscard]] std::optional<SizeValues> known(ir::ValueId value) const;
  // An integer element as a size. Runs must then meet its assumptions.
  ir::Dim as_size(const SizeValue& element);
  // The same for a bound that is clamped to an axis, and so may be of any magnitude.
  ir::Dim as_bound(SizeValue element);
  // A number from 0 up, which is known or else read from the data. Less counts as 0.
  ir::Dim as_count(ir::Formula formula, const std::optional<ir::Dim>& most = {},
                   std::int64_t typical = kTypicalCount);
  // The elements of a short list of integers, of which those that are not known are read.
  std::optional<SizeValues> demand(ir::ValueId value);
  [[nodiscard]] bool is_read(const ir::Dim& element) const {
    return read_sizes_.count(element) > 0;
  }
  // Symbols for the elements of a list of S32 that are not negative.
  ir::Shape read(ir::ValueId list, const ir::Shape& starts, std::int64_t typical);
  // The two parts of the caller's seed, and then the trip of each loop that is open.
  ir::Shape random_keys();

  // Returns the number of the trip. Loops are built with repeat(), in loops.h.
  ir::Dim begin_loop(const ir::Dim& trips);
  void end_loop(ir::ValueId goes_on = ir::kNoValue);
  // A node that is never folded.
  ir::ValueId append(ir::Primitive primitive, DType type, const ir::Shape& shape);
  [[nodiscard]] const std::string& place() const { return place_; }
  [[nodiscard]] std::string text(const ir::Shape& shape) const {
    return shape_text(shape, graph.symbol_names);
  }

  // `what` completes the error "... is 3, but must be 4", now or at run time.
  void require(const ir::Dim& actual, ir::Requirement::Kind kind, const ir::Dim& wanted,
               const std::string& what);
  void require_equal(const ir::Dim& actual, const ir::Dim& wanted, const std::string& what) {
    require(actual, ir::Requirement::Kind::Equal, wanted, what);
  }
  void require_positive(const ir::Dim& actual, const std::string& what) {
    require(actual, ir::Requirement::Kind::AtLeast, 1, what);
  }

  // A result that has any elements needs some to take them from.
  void require_source(const ir::Dim& source, const ir::Dim& result, const std::string& what);
  // A sliding window has results along an axis just if it has inputs.
  void require_window(const ir::Dim& input, const ir::Dim& output, int axis);

  ir::ValueId add(ir::Primitive primitive, DType type, const ir::Shape& shape);
  ir::ValueId map(const ir::Shape& shape, ir::Formula formula);
  ir::ValueId reduce(const ir::Shape& shape, ir::Reduce reduce);
  // Reduces `term`, a formula over `shape`, along some of its axes, which stay with size 1.
  ir::ValueId reduce_axes(ir::Reducer reducer, const ir::Shape& shape, const std::vector<int>& axes,
                          ir::Formula term, ir::Formula finish = {});
  ir::ValueId reshape(ir::ValueId value, const ir::Shape& shape);
  // Axis i of the result is axis order[i].
  ir::ValueId transpose(ir::ValueId value, const std::vector<int>& order);
  ir::ValueId size_list(const ir::Shape& shape, DType type, const std::vector<ir::Dim>& elements);

  // NumPy's rule. Sizes that differ as expressions must be equal at run time, unless one is a size
  // of an input, or only one is typically 1. Then either may be 1.
  ir::Shape broadcast(const std::vector<ir::Shape>& shapes);
  // The value's element at each index of a shape that it was broadcast to.
  ir::Formula spread(ir::ValueId value, const ir::Shape& shape);

 private:
  ir::ValueId reshape_elements(ir::ValueId value, const ir::Shape& shape);
  void require_one_or(const ir::Dim& size, const ir::Dim& wanted, std::size_t axis);
  bool fold_constant(const ir::Node& node);
  void fold_size_list(ir::Node& node);
  [[nodiscard]] bool is_in_force(const ir::Requirement& requirement) const;
  void add_mark(const ir::Mark& mark);

  // What was known before a loop, which is all that holds after it.
  struct OpenLoop {
    int counter = 0, mark = 0;
    bool is_typically_run = true;
    std::map<ir::ValueId, SizeValues> size_lists;
    std::map<std::pair<ir::Formula, ir::Shape>, ir::ValueId> maps;
  };

  std::string label_;
  std::string place_;
  std::map<ir::ValueId, SizeValues> size_lists_;
  std::set<ir::ValueId> put_off_;
  std::map<std::pair<ir::Formula, ir::Shape>, ir::ValueId> maps_;
  double folding_work_ = 0;
  std::vector<OpenLoop> loops_;
  std::vector<bool> marks_in_force_;  // whether a run that gets here has passed each
  std::set<ir::Dim> read_sizes_;
};

}  // namespace convc
