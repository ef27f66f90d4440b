#include "schedules/lowering.h"
#include "schedules/wasm/wasm.h"

namespace convc {
namespace {

// LLVM turns up to 16 comparisons into bits with one instruction, and more of them one by one.
class SplitMasks : public Halide::Internal::IRMutator {
  using IRMutator::visit;

  Halide::Expr visit(const Halide::Internal::Reinterpret* bits) override {
    const auto* differs = bits->value.as<Halide::Internal::NE>();
    if (differs == nullptr || bits->type != Halide::UInt(32)) return IRMutator::visit(bits);
    const auto half = [&](int first) {
      const auto slice = [&](const Halide::Expr& whole) {
        return Halide::Internal::Shuffle::make_slice(whole, first, 1, 16);
      };
      const Halide::Expr word = Halide::Internal::Reinterpret::make(
          Halide::UInt(16), slice(differs->a) != slice(differs->b));
      return Halide::cast(bits->type, word) << first;
    };
    return half(0) | half(16);
  }
};

}  // namespace

void WasmSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  CpuSchedule::apply(problem, plan, lowering);
  if (!plan.format.skips_zeros) return;
  lowering.passes.emplace_back(
      [](const Halide::Internal::Stmt& body) { return SplitMasks().mutate(body); });
}

}  // namespace convc
