// An ONNX file's main graph, checked, sorted and indexed. It knows no operator but Constant.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <onnx/onnx_pb.h>

namespace convc {

using Node = onnx::NodeProto;

class Graph {
 public:
  // `constants` gives values to inputs, from files. Throws InputError.
  // Where cycles are allowed, nodes() leaves out whatever depends on one.
  Graph(std::filesystem::path path, const std::map<std::string, std::filesystem::path>& constants,
        bool allow_cycles = false);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // The external data and the constants' files.
  [[nodiscard]] const std::vector<std::filesystem::path>& data_files() const { return data_files_; }
  [[nodiscard]] const onnx::ModelProto& model() const { return model_; }
  [[nodiscard]] const onnx::GraphProto& proto() const { return model_.graph(); }
  [[nodiscard]] int opset() const { return opset_; }
  // Each node follows those that it reads from.
  [[nodiscard]] const std::vector<const Node*>& nodes() const { return nodes_; }

  [[nodiscard]] const Node* producer(const std::string& tensor) const;
  // One entry for each use, with nullptr where the tensor is an output of the graph.
  [[nodiscard]] std::vector<const Node*> consumers(const std::string& tensor) const;
  // An initializer, or the value of a Constant node.
  [[nodiscard]] const onnx::TensorProto* stored(const std::string& tensor) const;
  // Whether the tensor is an input of the graph that has no value.
  [[nodiscard]] bool is_open_input(const std::string& tensor) const;

 private:
  void supply(const std::string& input, const std::filesystem::path& file);
  void index_constants();
  void sort_nodes();

  std::filesystem::path path_;
  std::vector<std::filesystem::path> data_files_;
  onnx::ModelProto model_;
  int opset_ = 0;
  std::vector<const Node*> nodes_;
  std::map<std::string, const Node*> producers_;
  std::map<std::string, std::vector<const Node*>> consumers_;
  std::map<std::string, const onnx::TensorProto*> stored_;
};

// The message of an error about the model, beginning with its path.
std::string naming_file(const std::filesystem::path& model, const std::string& cause);

// Whether the node exists and is this standard operator.
bool is_op(const Node* node, const std::string& op);
// The node's name, or else its first output's.
const std::string& label_of(const Node& node);
// Empty for an input that is left out.
std::string input_of(const Node& node, int index);
// The node's inputs, and the tensors that its subgraphs mention.
std::vector<std::string> tensors_read_by(const Node& node);

const onnx::AttributeProto* find_attribute(const Node& node, const std::string& name);
std::int64_t int_attribute(const Node& node, const std::string& name, std::int64_t fallback);
float float_attribute(const Node& node, const std::string& name, float fallback);
std::vector<std::int64_t> ints_attribute(const Node& node, const std::string& name);

}  // namespace convc
