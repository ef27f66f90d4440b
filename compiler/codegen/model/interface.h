// A model's public functions: their definitions over its tables, and its header.
#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/public_names.h"
#include "compiler/plan/model_plan.h"

namespace convc {

// C text, or the names of arrays in it.
struct ModelTables {
  std::size_t slots = 1;
  std::string inputs, outputs;
  std::string fields;      // of its convc_rt_model, after the first
  std::string step_codes;  // on OpenCL
  std::string parts;       // see part_tables.h
};

std::vector<PublicFunction> public_functions(const ModelPlan& plan);

// `tag` ends the public names; see public_names.h.
std::string model_functions(const ModelPlan& plan, const ModelTables& tables,
                            const std::string& tag);

// NAME.h.
std::string model_header(const ModelPlan& plan, const std::string& tag);

}  // namespace convc
