// The tables by which the runtime runs a model as a stream or in tiles; see
// runtime/src/model/parts.h.
#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/tables/slots.h"
#include "compiler/plan/model_plan.h"

namespace convc {

// The tensors of a stream's lines, by their numbers.
std::vector<ir::ValueId> lines_in_order(const ModelPlan& plan);

// Defines `stream_of_model`.
std::string stream_tables(const ModelPlan& plan, Slots& slots);

// Defines `tiling_of_model`, over the functions tile_memory, tile_workspace_size and run_tile.
std::string tiling_tables(const ModelPlan& plan, Slots& slots, int whole_requirements);

}  // namespace convc
