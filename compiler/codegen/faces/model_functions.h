// A model's public functions: their definitions over its tables, and its header.
#pragma once

#include "compiler/codegen/faces/face.h"

namespace convc {

std::vector<PublicFunction> model_functions(const ModelPlan& plan);

// `tag` ends the public names.
std::string model_definitions(const ModelPlan& plan, const ModelTables& tables,
                              const std::string& tag);

// NAME.h.
std::string model_header(const Member& model);

}  // namespace convc
