// convc with one more target, `rows`: direct F32 convolution on AVX2, one output row to a task.
#include "compiler/plan/targets.h"
#include "schedules/lowering.h"
#include "schedules/schedule.h"
#include "tools/cli/cli.h"

using namespace convc;

class Rows : public Schedule {
 public:
  std::string name() const override { return "rows"; }

  Platform platform() const override {
    Platform avx2 = find_schedule("x86-avx2").platform();
    avx2.merges_pixels = false;
    return avx2;
  }

  // A row's copy of the input needs a fixed size. Other layers go to the target's next schedule.
  bool applies(const Problem& problem) const override {
    return problem.dtype == DType::F32 && !problem.has_dynamic_size() &&
           problem.algorithm != Algorithm::Winograd;
  }

  // Weights are packed in panels of two vectors of eight output channels.
  Offer offer(const Problem& /*problem*/) const override {
    Format format;
    format.lanes = 8;
    format.vectors = 2;
    return {{format}, "this schedule is for direct convolution"};
  }

  std::vector<Knob> knobs(const Problem& /*problem*/, const Format& /*format*/) const override {
    return {{"columns", "output pixels summed at once in registers", 1, 16, {1, 2, 3, 4, 5, 6, 7}}};
  }

  // A constant leaves the choice to --set and to `tune`.
  CostModel cost_model(const Problem& problem, const Format& /*format*/) const override {
    return [seconds = problem.operations() / 50e9](const Knobs& /*knobs*/) { return seconds; };
  }

  void apply(const Problem& /*problem*/, const Plan& plan, Lowering& lowering) const override {
    using dim::lane, dim::vector, dim::x;
    Stages& stages = lowering.stages;
    const OutputLoops& o = stages.loops;
    const int columns = plan.knobs.at("columns");
    const Halide::RVar tile("tile"), in_tile("in_tile");

    stages.output.update()
        .split(o.x, tile, in_tile, columns, Halide::TailStrategy::GuardWithIf)
        .reorder(o.lane, o.vector, in_tile, tile, o.panel, o.y, o.n)
        .vectorize(o.lane)
        .unroll(o.vector)
        .unroll(in_tile)
        .parallel(o.y);
    stages.source.compute_at(stages.output, o.y);

    Reduction& r = stages.products;
    r.sum.compute_at(stages.output, tile).bound_extent(x, columns);
    r.sum.vectorize(lane).unroll(vector).unroll(x);
    r.sum.update().reorder(lane, vector, x, r.dot, r.step, r.piece_x, r.piece_y);
    r.sum.update().vectorize(lane).unroll(vector).unroll(x);
  }
};

int main(int argc, char** argv) {
  add_schedule(std::make_unique<Rows>());
  add_target({"rows", "AVX2, one output row to a task", Processor::X86, {"rows", "x86-avx2"}});
  return run_cli(argc, argv);
}
