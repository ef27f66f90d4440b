// The element type and sizes of each tensor, as ONNX's library and the file give them. They decide
// which nodes a kernel absorbs, which must not change. known_tensors.h corrects them for all else.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/constants.h"
#include "compiler/onnx/graph.h"

namespace convc {

// A number, or a symbol. Sizes with one symbol are equal at run time.
struct Size {
  std::int64_t value = 0;
  std::string symbol;

  [[nodiscard]] bool is_known() const { return symbol.empty(); }
  bool operator==(const Size& other) const {
    return value == other.value && symbol == other.symbol;
  }
};

// A symbol that says nothing but which size it stands for.
Size unique_size(const std::string& tensor, std::size_t axis);

struct TensorType {
  int element_type = onnx::TensorProto::UNDEFINED;
  std::optional<std::vector<Size>> sizes;
};

class Shapes {
 public:
  // Typical gives each symbolic size of the graph's inputs the spec's default.
  enum class Inputs : std::uint8_t { AsDeclared, Typical };
  Shapes(const Graph& graph, ConstantFolder& constants, Inputs inputs);

  [[nodiscard]] TensorType of(const std::string& tensor) const;
  void correct(const std::string& tensor, const TensorType& type) { types_[tensor] = type; }

 private:
  void infer_convolution(const Node& node);
  void infer_with_library(const Node& node);
  void merge_declared(const std::string& tensor, const TensorType& declared);

  const Graph& graph_;
  std::map<std::string, TensorType> types_;
};

// The spec's default for a height or width that is given at run time.
constexpr int kTypicalSize = 256;

}  // namespace convc
