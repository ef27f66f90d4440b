// How many inputs each operator has, and its attributes with their types.
#pragma once

#include "frontends/operators/source_model.h"

namespace convc {

// A later opset may change what any operator means.
constexpr int kNewestOpset = 29;
constexpr int kNewestMicrosoftOpset = 1;

// Throws InputError for a version of a domain that is newer than those.
void check_opsets(const SourceModel& model);

// Throws InputError, without the node's name. An operator that has no row in the table takes one
// input and no attributes.
void check_signature(const SourceNode& node, int opset);

}  // namespace convc
