// Builds a model from the nodes of another, and new ones among them.
#pragma once

#include <set>

#include "frontends/operators/source_model.h"
#include "tools/quantizer/numerics/weights.h"

namespace convc::quantizer {

using Names = std::vector<std::string>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

class Editor {
 public:
  // Begins with all of `from` but its nodes, and with this opset for every node.
  Editor(const SourceModel& from, int opset);
  // For a subgraph, whose names must differ from those around it.
  Editor(const SourceModel& from, const Editor& outer);

  SourceModel model;

  // A short name that nothing has, since a small model's file is mostly names.
  std::string new_name();
  // `type` is for an F32 array that is stored as F16.
  std::string constant(Array array, std::optional<ElementType> type = {});
  std::string list(const Sizes& numbers);
  // With one number for each channel, which are followed by this many axes.
  std::string per_channel(const Floats& numbers, int axes_after);

  // These give the name of the first output, which is a new one unless it is given.
  std::string add(const std::string& op, Names inputs, Attributes attributes = {},
                  const std::string& output = {});
  std::string add(SourceNode node);

  std::string add_input(const std::string& name, ElementType type, const Sizes& sizes);

 private:
  struct Taken {
    std::set<std::string> names;
    int next = 0;
  };

  void copy_tensors(const SourceModel& from);

  int opset_;
  std::shared_ptr<Taken> taken_;
};

}  // namespace convc::quantizer
