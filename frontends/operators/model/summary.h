// What can be said of a model without compiling it, whether or not convc takes it.
#pragma once

#include "core/graph/graph.h"
#include "frontends/operators/source_model.h"

namespace convc {

// The nodes of one operator whose causes differ at most in names and numbers.
struct Refusal {
  std::string op;                  // empty, like `nodes`, where no node is at fault
  std::string cause;               // of the first
  std::vector<std::string> nodes;  // their names, or else their first outputs'
};

// Such as `2 GRU nodes, such as "rnn": this operator is not supported`.
std::string refusal_text(const Refusal& refusal);

struct PortSummary {
  std::string name;
  std::string type;   // such as "f32"
  std::string sizes;  // such as "[1, 3, ?, ?]"; empty where the rank is unknown
};

// With --from or --to, all but the metadata is about that part.
struct ModelSummary {
  std::vector<PortSummary> inputs, outputs;  // of a refused model, as far as its file says
  std::map<std::string, std::string> metadata;
  std::map<std::string, int> operators;  // with the number of their nodes
  double multiply_adds = 0;              // at the typical sizes; of a refused model, an estimate
  double weights_bytes = 0;              // of the stored tensors that nodes read
  std::vector<Refusal> refusals;         // those of the most nodes first
  std::optional<ir::Graph> graph;        // just if there are no refusals
};

ModelSummary summary_of(const SourceModel& model, const ImportOptions& options);

}  // namespace convc
