// The stages of plan_model(), in order. Each has a file of its own.
#pragma once

#include "compiler/plan/model_plan.h"

namespace convc {

// Gives each node that needs code a step, and finds the rows that it reads.
void list_steps(const MemoryLayout& layout, ModelPlan& plan);

// Chooses each convolution's Format, within the limit on packed weights.
std::vector<std::string> variants_for(const ModelPlan& plan);
void choose_formats(const ModelPlanOptions& options, ModelPlan& plan);

void form_groups(const ModelPlanOptions& options, ModelPlan& plan);

// Chooses each convolution's knobs, for its band and the thread count.
void choose_knobs(const ModelPlanOptions& options, ModelPlan& plan);

// Lets buffers share memory where their lifetimes do not meet.
void lay_out_arena(ModelPlan& plan);

}  // namespace convc
