#include "schedules/lowering.h"
#include "schedules/statements.h"
#include "schedules/wasm/wasm.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// LLVM turns up to 16 comparisons into bits with one instruction, and more of them one by one.
Expr in_halves(const Reinterpret* bits) {
  const auto* differs = bits->value.as<NE>();
  if (differs == nullptr || bits->type != Halide::UInt(32)) return bits;
  const auto half = [&](int first) {
    const auto slice = [&](const Expr& whole) { return Shuffle::make_slice(whole, first, 1, 16); };
    const Expr word = Reinterpret::make(Halide::UInt(16), slice(differs->a) != slice(differs->b));
    return Halide::cast(bits->type, word) << first;
  };
  return half(0) | half(16);
}

}  // namespace

void WasmSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  CpuSchedule::apply(problem, plan, lowering);
  if (!plan.format.skips_zeros) return;
  lowering.passes.emplace_back(
      [](const Stmt& body) { return RewriteEach<Reinterpret>(in_halves).mutate(body); });
}

}  // namespace convc
