// What convc says of a model with nodes that it cannot compile.
#pragma once

#include "frontends/operators/model/ports.h"
#include "frontends/operators/model/summary.h"

namespace convc {

struct NodesRefused : InputError {
  NodesRefused(const std::string& message, std::vector<Refusal> refusals)
      : InputError(message), refusals(std::move(refusals)) {}
  std::vector<Refusal> refusals;  // all of them, where the message has only a screenful
};

// The name of a tensor or node, as a shell takes it.
std::string as_argument(const std::string& name);

std::vector<Refusal> grouped_faults(const ModelPart& part, const Faults& faults);

// Throws NodesRefused. Its message offers a part that compiles, if one is worth having.
[[noreturn]] void refuse_nodes(const SourceModel& model, const ModelPart& part,
                               const ImportOptions& options, InnerTensors& inner,
                               const Translation& translation);

}  // namespace convc
