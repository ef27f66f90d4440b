// How a model, which may be one layer, is computed: its steps in order, the groups that they run
// in, each convolution's plans, and the place of every tensor in memory.
#pragma once

#include <functional>
#include <optional>

#include "compiler/plan/locality.h"
#include "compiler/plan/placement.h"
#include "compiler/plan/planner.h"
#include "compiler/plan/recipe.h"
#include "core/support/error.h"

namespace convc {

struct FusedStep;

// A tensor as one step sees it.
struct Access {
  ir::ValueId value = ir::kNoValue;
  Location place;
  ir::Shape shape;
  std::vector<int> dimensions;  // the axis of each of the kernel's dimensions, or ir::kNoAxis
  // Set where a band of the step's result needs only a band of this tensor.
  int row_axis = ir::kNoAxis;
  int item_axis = ir::kNoAxis;
  RowRule rule{};
};

// One kernel call, or one for each band; or else a Routine or a Mark. "Rows" are the columns of a
// 1D layer.
struct ModelStep {
  ir::Node node;
  std::vector<Access> reads;  // a convolution's input comes first
  Access write;
  // For a convolution, the layer at the size that one call sees, and a plan for each variant.
  Problem problem{};
  std::vector<Plan> plans{};
  Surroundings surroundings{};
  double seconds = 0;  // estimated, on the first variant
  // Where weights come at run time: they, and the buffer that they are packed into.
  std::optional<Access> raw_weights{};
  int packed_buffer = 0;
  ir::Stretch stretch{};
  bool is_fast = false;                      // a product that may have 16-bit operands
  std::shared_ptr<const FusedStep> fused{};  // where `node` is only the last of several
  std::optional<OpFormat> reduction{};       // where a Recipe has it

  [[nodiscard]] bool has_kernel() const {
    return node.as<ir::Routine>() == nullptr && node.as<ir::Mark>() == nullptr;
  }
  [[nodiscard]] const ir::Convolution* layer() const {
    return fused ? nullptr : node.as<ir::Convolution>();
  }
  // Whether it multiplies matrices, neither of which is packed.
  [[nodiscard]] bool is_product() const;
  [[nodiscard]] bool has_rows() const { return write.row_axis != ir::kNoAxis; }
  [[nodiscard]] bool runs_along_columns() const {
    return write.row_axis == write.dimensions[ir::kColumns];
  }
  // The reads, the write, and any raw weights.
  [[nodiscard]] std::vector<Access*> accesses();
};

// Steps `first` to `end` - 1. Several steps take turns on bands of rows, which stay in the cache.
struct StepGroup {
  int first = 0;
  int end = 0;
  int first_exit = 0;        // steps before it write only Band buffers
  ir::Dim band_rows;         // of the last step
  bool is_streamed = false;  // one step, which computes the rows that have become ready

  [[nodiscard]] bool is_banded() const { return end - first > 1 || is_streamed; }
};

struct StreamPlan {
  // A tensor that has the streamed axis.
  struct Line {
    Location place;
    int first_step = 0;  // that writes it, or for an input the first that reads it
    int multiple = 1;    // its writer begins at a multiple of this row
    std::int64_t history = 0, capacity = 0;  // rows in the state, and in the arena
  };

  Locality locality;
  // In steps of the input. After a cycle, all counts have moved on by whole periods.
  std::int64_t chunk = 0, cycle = 0, delay = 0;
  std::map<ir::ValueId, Line> lines{};
};

struct ModelPlan;

struct TilePlan {
  std::int64_t max_workspace = 0;
  int threads = 1;
  ir::Symbols given_typical;  // the graph's own are those of a tile
  std::vector<Locality> axes;
  // The inputs and then the outputs, as `axes` knows them. Placement may replace an output by a
  // copy.
  std::vector<ir::ValueId> ports{};
  // Plans the same model for another limit.
  std::function<ModelPlan(std::int64_t)> with_limit{};
};

// An axis of the inputs whose size comes at run time.
struct OpenAxis {
  int axis = 0;
  std::optional<Locality> locality;
  std::string obstacle;  // where it has none
};

struct ModelPlan {
  std::string name;
  Target target;
  ir::Graph graph;
  // The schedule of each set of instructions, best first. The archive picks one at run time.
  std::vector<std::string> variants;
  std::vector<Buffer> buffers;
  std::vector<ModelStep> steps;
  std::vector<StepGroup> groups;
  std::vector<ir::Dim> offsets;  // in bytes, of each Arena buffer
  ir::Dim arena_bytes;
  std::int64_t live_bytes = 0;  // the most that the arena holds at once, at the typical sizes
  std::optional<StreamPlan> stream{};
  std::optional<TilePlan> tiles{};
  std::vector<OpenAxis> open_axes{};
  bool takes_strides = false;      // the caller's tensors and weights need not be dense
  bool has_fused_steps = false;    // or might have had, so that its layers are rewritten for that
  std::optional<Recipe> recipe{};  // if it is reproducible
};

// What a manifest fixes besides its layers' plans.
struct StoredChoices {
  std::vector<std::string> variants;
  std::vector<std::vector<std::string>> schedules;  // of each convolution, for each variant
  std::set<std::string> centred;                    // nodes; see centre_weights()
};

struct ModelPlanOptions {
  int threads = 0;        // to plan for; 0 means a few
  float max_error = 0;    // see Problem::max_error
  double max_packed = 0;  // times the weights' size; 0 means 3 times or 32 MB, whichever is more
  Settings fixed;         // for every convolution
  bool use_bands = true;
  bool skips_zeros = true;  // where that seems faster
  // May replace the plan of a convolution, which is numbered among the convolutions. Before bands
  // are formed it gets no Format; afterwards it must keep the one that it is given.
  std::function<std::optional<Plan>(int layer, const Problem&, const std::string& schedule,
                                    const Format*)>
      stored;
  // On a device. By default, unless the options ask for separate steps or for certain layers'
  // plans.
  std::optional<bool> fuses_steps{};
  bool fuses_pads = true;  // see ir::fuse()

  std::optional<std::int64_t> stream_chunk{};  // asks for a stream; 0 means a few periods
  std::int64_t max_workspace = 0;              // in bytes; asks for tiles
  bool fast_products = false;                  // for those of two run-time tensors
  std::optional<StoredChoices> choices{};
  bool is_reproducible = false;
  std::optional<Recipe> recipe{};  // for that to follow, in place of the yardstick's
};

// Throws InputError, naming the node, for a layer that has no plan within the options.
ModelPlan plan_model(ir::Graph graph, const std::string& name, const Target& target,
                     const ModelPlanOptions& options = {});

// The model of one step behind a layer's API, with a variant for each plan. Its further symbols are
// the sizes and strides of runtime/src/layer/layer.h.
ModelPlan plan_layer(const Problem& problem, const std::vector<Plan>& plans);

// The rows that a convolution reads, and the multiple of rows that its bands must begin at, so that
// its results do not depend on where they begin.
RowRule row_rule(const ModelStep& step, const Plan& plan);
int row_multiple(const ModelStep& step, const Plan& plan);

// Sentences on the receptive field, the delay and the sizes that the model takes.
std::vector<std::string> locality_lines(const ModelPlan& plan);

// The longest tile that is still worth having, or that a Recipe fixes. `axis` is one of the plan's.
std::int64_t longest_tile(const ModelPlan& plan, const Locality& axis);

struct WorkspaceRefusal : InputError {
  WorkspaceRefusal(const std::string& cause, std::int64_t least);
  std::string cause;
  std::int64_t least;  // that this plan needs
};

// Throws WorkspaceRefusal if not even the smallest tile fits. `scratch` is the most that any kernel
// takes.
void check_max_workspace(const ModelPlan& plan, std::int64_t scratch);

// Of the weights and terms, each aligned.
std::int64_t packed_bytes(const Problem& problem, const Plan& plan);

}  // namespace convc
