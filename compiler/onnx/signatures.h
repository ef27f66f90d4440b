// How many inputs each operator has, and its attributes with their types.
#pragma once

#include <cstdint>
#include <string>

#include "compiler/onnx/graph.h"

namespace convc {

// A later opset may change what any operator means.
constexpr int kNewestOpset = 29;
constexpr int kNewestMicrosoftOpset = 1;

// Throws InputError for a version of a domain that is newer than those.
void check_opset(const std::string& domain, std::int64_t version);

// The standard operator's name, or else that after its domain.
std::string operator_name(const Node& node);

// Throws InputError, without the node's name. An operator that has no row in the table takes one
// input and no attributes.
void check_signature(const Node& node, int opset);

}  // namespace convc
