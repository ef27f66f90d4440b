// How much arithmetic a model has at its typical sizes, counted as in the direct algorithms.
#pragma once

#include "frontends/operators/translation.h"

namespace convc {

double multiply_adds(const ir::Graph& graph, const ir::Node& node);

// For a node that was not lowered this is a guess: each row of its input meets all its matrices.
double multiply_adds(const SourceModel& model, const Translation& translation,
                     const SourceNode& node);

double element_count(const StoredTensor& tensor);

}  // namespace convc
