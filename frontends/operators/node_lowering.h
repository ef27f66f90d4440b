// Lowers one node of a model, with the subgraphs that it calls.
#pragma once

#include "frontends/operators/translation.h"

namespace convc {

// Throws InputError for an operator that convc lacks, and for a wrong signature.
void check_node(const SourceNode& node, bool is_for_layers);

// A tensor that has been worked out, or that this graph stores.
std::optional<ir::ValueId> find_tensor(const SourceModel& model, const std::string& tensor,
                                       Translation& translation);

// Returns false, and does nothing, if one of its inputs is not known. Throws InputError.
bool lower_node(const SourceModel& model, const SourceNode& node, Translation& translation);

}  // namespace convc
