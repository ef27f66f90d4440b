// A Schedule decides how the algorithms run on one instruction set. It offers Formats, declares
// knobs, estimates what a plan costs, and arranges the stages' loops. It adds no arithmetic.
//
// This header leaves out Halide, so that planning code builds quickly; see lowering.h.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/layer/plan.h"

namespace convc {

struct FusedLowering;
struct FusedProblem;
struct Lowering;
struct OpFormat;
struct OpLowering;
struct OpProblem;

struct Knob {
  std::string name;
  std::string meaning;
  int lowest = 0;  // every value from lowest to highest is legal, whatever the other knobs are
  int highest = 0;
  std::vector<int> candidates;  // worth a search; the first is where it starts
};

struct Offer {
  std::vector<Format> formats;
  std::string no_winograd;  // the reason, where none of them is a Winograd Format
};

// Estimated seconds on one thread, for the Problem and Format that it was made for.
using CostModel = std::function<double(const Knobs&)>;

// What becomes of the lowered statement. It only chooses the Backend, which answers all else.
enum class Code : std::uint8_t { Machine, Wasm, Cpp, Opencl };

// What the generated code runs on.
struct Platform {
  std::string halide_target;
  std::uint32_t cpu_features = 0;  // of runtime/src/cpu_features.h
  bool converts_half = false;      // has instructions for F16 conversion that Halide can use
  bool merges_pixels = false;      // a pointwise layer gets all its pixels as one row
  Code code = Code::Machine;
  // Steps can take turns on a few rows that stay in a cache, as groups and streams do.
  bool runs_bands = true;
  bool transforms_planes = false;  // in a model, Winograd is worth having on an input in planes
  bool checks_after_run = false;   // so indices that come at run time must last until then
  // Only some devices run it, so a library has its plan only where that seems the fastest.
  bool needs_tensor_cores = false;
  bool fuses_steps = false;  // its schedules have apply_to_fused()
};

class Schedule {
 public:
  virtual ~Schedule() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual Platform platform() const = 0;
  // False where the target's next schedule would build the same code.
  [[nodiscard]] virtual bool applies(const Problem& /*problem*/) const { return true; }

  [[nodiscard]] virtual Offer offer(const Problem& problem) const = 0;
  // Whether it can build a stored Format, which it may no longer offer.
  [[nodiscard]] virtual bool supports(const Format& /*format*/) const { return true; }
  [[nodiscard]] virtual std::vector<Knob> knobs(const Problem& problem,
                                                const Format& format) const = 0;
  [[nodiscard]] virtual CostModel cost_model(const Problem& problem,
                                             const Format& format) const = 0;

  virtual void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const = 0;

  // The rest is for whole models, and may be left as it is.

  [[nodiscard]] virtual CostModel cost_model_in(const Problem& problem, const Format& format,
                                                const Surroundings& /*surroundings*/) const {
    return cost_model(problem, format);
  }
  // The steps along x and along y that a direct plan sums in one piece of code. A band begins at a
  // multiple of them, so that each sum is rounded alike wherever bands begin.
  [[nodiscard]] virtual std::array<int, 2> steps_together(const Problem& /*problem*/,
                                                          const Plan& /*plan*/) const {
    return {1, 1};
  }
  // One thread's share of the second-level cache and of the third, which bands should stay in.
  [[nodiscard]] virtual std::array<double, 2> cache_bytes() const { return {1 << 20, 8 << 20}; }

  // Empty if it keeps to Format::fixed_rounding and to an OpProblem's fixed_format.
  [[nodiscard]] virtual std::string why_not_reproducible() const {
    return "its schedule does not fix the order of its sums";
  }
  // Formats with fixed_rounding that give the same bits as another schedule's Format of floats.
  [[nodiscard]] virtual std::vector<Format> offer_alike(const Problem& /*problem*/,
                                                        const Format& /*other*/) const {
    return {};
  }

  // Whether it has the next two. A target needs one such schedule for each set of instructions.
  [[nodiscard]] virtual bool schedules_operations() const { return false; }
  // Whether it has them for an OpProblem that `is_fast`, and a use for that.
  [[nodiscard]] virtual bool has_fast_products() const { return false; }
  virtual void choose_format(const OpProblem& /*problem*/, OpFormat& /*format*/) const {}
  virtual void apply_to_operation(const OpProblem& /*problem*/, OpLowering& /*lowering*/) const {}
  virtual void apply_to_fused(const FusedProblem& /*problem*/, FusedLowering& /*lowering*/) const {}
};

// Throws InputError for an unknown name.
const Schedule& find_schedule(const std::string& name);
void add_schedule(std::unique_ptr<Schedule> schedule);

bool merges_pixels(const Problem& problem, const Schedule& schedule);

// The Problem that the schedule is given: the user's, or its pixels as one row of run-time size.
Problem problem_as_built(const Problem& problem, const Schedule& schedule);

}  // namespace convc
