// The nodes of a model that are to be lowered, in an order in which they can be.
#pragma once

#include <set>

#include "frontends/operators/source_model.h"

namespace convc {

struct ModelPart {
  std::vector<const SourceNode*> nodes;  // each after those it reads from, unless it closes a cycle
  std::set<const SourceNode*> on_cycles;
  std::vector<std::string> inputs, outputs;
};

// What `to`, or else the model's outputs, need beyond `from`. Throws InputError for a name that is
// no tensor.
ModelPart part_between(const SourceModel& model, const std::vector<std::string>& from,
                       const std::vector<std::string>& to);

// All nodes that depend on no cycle, as near to the file's order as can be. It has no outputs.
ModelPart all_nodes(const SourceModel& model);

}  // namespace convc
