#include "schedules/cpu/zeros.h"

#include "schedules/cpu/prefetch.h"
#include "schedules/statements.h"

namespace convc {
namespace {

using Halide::cast;
using Halide::Expr;
using Halide::UInt;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Masks have a bit for each step whose input is not zero.
const char* const kMasks = "step_masks";  // of a row of pixels
const char* const kRemaining = "remaining_steps";
const char* const kStepWeights = "step_weights";
// Marks an input: (whether zeros matter, the input).
const char* const kInputMarker = "convc_skipped_if_zero";

Expr load_word(const char* buffer, const Expr& index) {
  return Load::make(UInt(64), buffer, index, {}, {}, const_true(), {});
}

Stmt store_word(const char* buffer, const Expr& index, const Expr& value) {
  return Store::make(buffer, value, index, {}, const_true(), {});
}

Stmt with_words(const char* buffer, int count, const Stmt& body) {
  return Allocate::make(buffer, UInt(64), Halide::MemoryType::Stack, {count}, const_true(), body);
}

// Halide adds to the name of a loop that it moves to begin at zero.
bool is_named(const For* loop, const std::string& suffix) {
  return ends_with(loop->name, suffix) || ends_with(loop->name, suffix + ".rebased");
}

Stmt without_lets(const Stmt& body) {
  RewriteEach<LetStmt> inlined(
      [](const LetStmt* let) { return substitute(let->name, let->value, let->body); });
  return substitute_in_all_lets(inlined.mutate(body));
}

// What the first step of a loop loads: one input, and the lowest of its vectors of weights.
class StepLoads : public IRVisitor {
 public:
  explicit StepLoads(const For* loop)
      : body_(substitute(loop->name, loop->min, without_lets(loop->body))) {
    body_.accept(this);
  }

  const Load* input = nullptr;
  Expr first_weight, zeros_matter;

 private:
  using IRVisitor::visit;

  void visit(const Call* call) override {
    if (call->name == kInputMarker) zeros_matter = extract_lane(call->args[0], 0);
    IRVisitor::visit(call);
  }
  void visit(const Load* load) override {
    if (load->type.is_scalar() && load->type.is_float()) input = load;
    if (load->name == kWeightsBuffer && !first_weight.defined())
      first_weight = simplify(extract_lane(load->index, 0));
  }

  Stmt body_;
};

// Compares bits, so that NaN counts whatever the compiler assumes of floats.
Expr mask_of(const For* steps) {
  const StepLoads loads(steps);
  const Load* input = loads.input;
  const auto count = static_cast<int>(as_const_int(steps->extent).value());
  Expr mask =
      select(loads.zeros_matter, Expr(~std::uint64_t{0} >> (64 - count)), make_zero(UInt(64)));
  for (int first = 0, lanes = 32; first < count; first += lanes) {
    while (first + lanes > count) lanes /= 2;
    const Expr inputs = Load::make(input->type.with_lanes(lanes), input->name,
                                   Ramp::make(input->index + first, 1, lanes), input->image,
                                   input->param, const_true(lanes), {});
    const Expr bits = Reinterpret::make(UInt(lanes), reinterpret(UInt(32, lanes), inputs) != 0);
    mask = mask | cast<std::uint64_t>(bits) << first;
  }
  return mask;
}

// Keeps of a pixel's code only what leads to its steps, and has that store their mask.
class KeepMask : public IRMutator {
 public:
  KeepMask(std::string step_loop, Expr pixel)
      : step_loop_(std::move(step_loop)), pixel_(std::move(pixel)) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    return is_named(loop, step_loop_) ? store_word(kMasks, pixel_, mask_of(loop))
                                      : IRMutator::visit(loop);
  }
  // Those of the epilogue read sums that are no longer there.
  Stmt visit(const LetStmt* let) override {
    const Stmt body = mutate(let->body);
    return stmt_uses_var(body, let->name) ? LetStmt::make(let->name, let->value, body) : body;
  }
  Stmt visit(const Store* /*store*/) override { return Evaluate::make(0); }
  Stmt visit(const Free* /*free*/) override { return Evaluate::make(0); }
  Stmt visit(const Allocate* allocation) override { return mutate(allocation->body); }
  Stmt visit(const ProducerConsumer* stage) override { return mutate(stage->body); }

  std::string step_loop_;
  Expr pixel_;
};

// Reads a step's weights at fixed distances from one pointer.
Stmt from_step_weights(const Stmt& step, const Expr& first) {
  RewriteEach<Call> unmarked(
      [](const Call* call) { return call->name == kInputMarker ? call->args[1] : call; });
  RewriteEach<Load> moved([&](const Load* load) -> Expr {
    if (load->name != kWeightsBuffer) return load;
    const int lanes = load->type.lanes();
    const Expr offset = simplify(extract_lane(load->index, 0) - first);
    return Load::make(load->type, kStepWeights, Ramp::make(offset, 1, lanes), {}, {},
                      const_true(lanes), {1, 0});
  });
  return moved.mutate(unmarked.mutate(step));
}

class SkipZeros : public IRMutator {
 public:
  explicit SkipZeros(const ZeroSkipping& skipping) : s_(skipping) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    if (is_named(loop, s_.step_loop)) return visit_steps(loop);
    const ScopedValue<Expr> row(row_, is_named(loop, s_.row_loop) ? index_of(loop) : row_);
    if (!is_named(loop, s_.pixel_loop)) return IRMutator::visit(loop);
    // A row's masks come first, so that no pixel waits for its own.
    const ScopedValue<Expr> pixel(pixel_, index_of(loop));
    const Stmt masks = KeepMask(s_.step_loop, pixel_).mutate(Stmt(loop));
    return with_words(kMasks, s_.block_width, Block::make(masks, IRMutator::visit(loop)));
  }

  Stmt visit_steps(const For* loop) {
    const Expr first_weight = StepLoads(loop).first_weight;
    const Expr weights = address_of(kWeightsBuffer) + cast<std::int64_t>(first_weight) * 4;
    const int step_bytes = s_.step_elements * 4;
    const Expr mask = Variable::make(UInt(64), "step_mask");
    const Expr remaining = Variable::make(UInt(64), "remaining");

    // LLVM would fold the sum into every load, where Intel's cores take longer over it. It cannot
    // know that the second part is zero.
    const Expr pointer =
        (weights + cast<std::int64_t>(index_of(loop)) * step_bytes) ^ (weights >> 63);
    Stmt body = from_step_weights(without_lets(loop->body),
                                  first_weight + index_of(loop) * s_.step_elements);
    body = LetStmt::make(kStepWeights, reinterpret(Halide::Handle(), pointer), body);
    body = LetStmt::make(loop->name, loop->min + cast<int>(count_trailing_zeros(remaining)), body);
    body = Block::make(store_word(kRemaining, 0, remaining & (remaining - 1)), body);
    body = LetStmt::make("remaining", load_word(kRemaining, 0), body);

    std::vector<Stmt> parts;
    const Expr turn = row_ * s_.block_width + (pixel_.defined() ? pixel_ : 0);
    const Expr next = weights + cast<std::int64_t>(loop->extent * step_bytes +
                                                   turn * (s_.prefetched_lines * kCacheLine));
    for (int line = 0; line < s_.prefetched_lines; ++line)
      parts.push_back(fetch(next + line * kCacheLine));
    parts.push_back(store_word(kRemaining, 0, mask));
    parts.push_back(For::make(loop->name + ".taken", 0, cast<int>(popcount(mask)), ForType::Serial,
                              loop->partition_policy, loop->device_api, body));
    return LetStmt::make("step_mask", pixel_.defined() ? load_word(kMasks, pixel_) : mask_of(loop),
                         with_words(kRemaining, 1, Block::make(parts)));
  }

  const ZeroSkipping& s_;
  Expr row_ = 0;
  Expr pixel_;
};

}  // namespace

void skip_zeros(const ZeroSkipping& skipping, const Expr& zeros_matter, Lowering& lowering) {
  Expr& input = lowering.stages.operand.function().definition().values()[0];
  input = Call::make(input.type(), kInputMarker, {zeros_matter, input}, Call::PureExtern);
  lowering.passes.emplace_back(
      [skipping](const Stmt& body) { return SkipZeros(skipping).mutate(body); });
}

}  // namespace convc
