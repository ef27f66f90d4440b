// A model's nodes with its local functions inlined, and the parts of that graph between tensors.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/onnx/graph.h"

namespace convc {

constexpr std::size_t kMostNodes = 100'000;

struct Cut {
  std::vector<std::string> from;  // tensors that become inputs
  std::vector<std::string> to;    // the outputs; empty means the model's own
};

class FlatGraph {
 public:
  // Throws InputError for more than kMostNodes, and for functions that call themselves.
  explicit FlatGraph(const Graph& file);

  struct Part {
    std::vector<const Node*> nodes;  // each after those it reads from, unless it closes a cycle
    std::set<const Node*> on_cycles;
    std::vector<std::string> inputs, outputs;
  };
  // Throws InputError for a name that is no tensor.
  [[nodiscard]] Part part(const Cut& cut) const;

  [[nodiscard]] const Graph& file() const { return file_; }
  [[nodiscard]] const std::vector<const Node*>& nodes() const { return nodes_; }
  [[nodiscard]] const Node* producer(const std::string& tensor) const;
  // A function may use another opset than the model.
  [[nodiscard]] int opset_of(const Node& node) const;

 private:
  void add(const Node& node, int depth);
  void inline_call(const Node& call, const onnx::FunctionProto& function, int depth);

  const Graph& file_;
  std::deque<Node> inlined_;
  std::vector<const Node*> nodes_;
  std::map<std::string, const Node*> producers_;
  std::map<const Node*, int> opsets_;
};

}  // namespace convc
