// The stages of plan_model(), in order. Each has a file of its own.
#pragma once

#include "compiler/plan/model_plan.h"
#include "core/graph/accepted_sizes.h"

namespace convc {

// All stages. With is_reproducible and no recipe, this is the yardstick's plan.
ModelPlan plan_steps(ir::Graph graph, const std::string& name, const Target& target,
                     const ModelPlanOptions& options);

// Throws InputError for a target or a graph that cannot be reproducible.
Recipe find_recipe(const ir::Graph& graph, const Target& target, const ModelPlanOptions& options);
// These throw InputError where a stored recipe was made for other steps.
const Format& format_to_follow(const Recipe& recipe, int layer);
void check_tile_axes(const Recipe& recipe, const TilePlan& tiles);
void follow_recipe(const Recipe& recipe, ModelPlan& plan);

std::vector<OpenAxis> open_axes(ir::Graph graph);
// Rewrites global pools where that allows smaller tiles, and gives the axes as they then are. Empty
// if there are no pools.
std::vector<OpenAxis> pool_across_tiles(ir::Graph& graph);

// These two change the typical sizes to those of a tile or a chunk.
void plan_tiles(const ModelPlanOptions& options, ModelPlan& plan);
MemoryLayout place_lines(std::int64_t chunk, ModelPlan& plan);
void set_typical_sizes(const ir::Symbols& typical, ir::Graph& graph);

// Gives each node that needs code a step, and finds the rows that it reads.
void list_steps(const MemoryLayout& layout, ModelPlan& plan);

// For a device: rewrites of layers before placement, and then the steps of fused/fused_step.h.
void suit_layers_to_device(ir::Graph& graph);
void fuse_steps(const MemoryLayout& layout, ModelPlan& plan);

// Orders the steps of attention, and chooses their rows, so that they can share bands.
void gather_attention(ModelPlan& plan);

// Corrects 8-bit layers for their weights' zero points where the first variant is faster so.
void centre_weights_where_faster(const ModelPlanOptions& options, ModelPlan& plan);

// Chooses each convolution's Format, within the limit on packed weights.
std::vector<std::string> variants_for(const ModelPlan& plan);
void choose_formats(const ModelPlanOptions& options, ModelPlan& plan);

// Counts each byte less of workspace as `byte_worth` seconds. Returns the time that bands save.
double form_groups(const ModelPlanOptions& options, double byte_worth, ModelPlan& plan);
// The stages from placement to groups, where less memory for each pixel means less overlap.
void group_for_tiles(const ModelPlanOptions& options, ModelPlan& plan);
// The lengths of a tile that leaves a part of the workspace for what another target may need more.
std::vector<std::int64_t> roomy_tile(const ModelPlan& plan);
void form_stream(const MemoryLayout& layout, ModelPlan& plan);

// Chooses each convolution's knobs, for its band and the thread count.
void choose_knobs(const ModelPlanOptions& options, ModelPlan& plan);

// Lets buffers share memory where their lifetimes do not meet.
void lay_out_arena(ModelPlan& plan);

}  // namespace convc
