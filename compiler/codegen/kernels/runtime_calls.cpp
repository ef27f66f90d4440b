#include "compiler/codegen/kernels/runtime_calls.h"

#include <fmt/format.h>

#include "compiler/codegen/runtime_sources.h"
#include "core/support/error.h"
#include "runtime/src/runtime.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Above this, Halide would call malloc.
constexpr std::size_t kMaxStackBytes = 16 << 10;
const char* const kScratchCall = "convc_rt_scratch";

class PlaceInWorkspace : public IRMutator {
 public:
  explicit PlaceInWorkspace(ScratchSizes& sizes) : sizes_(sizes) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    const ScopedValue<bool> inside(in_task_, in_task_ || loop->for_type == ForType::Parallel);
    return IRMutator::visit(loop);
  }

  Stmt visit(const LetStmt* let) override {
    const bool is_size = let->value.type() == Halide::Int(32);
    const ScopedBinding<Interval> bound(
        is_size, bounds_, let->name,
        is_size ? find_constant_bounds(let->value, bounds_) : Interval());
    return IRMutator::visit(let);
  }

  Stmt visit(const Allocate* allocation) override {
    std::size_t count = 1;
    for (const Expr& extent : allocation->extents) {
      const Expr bound = find_constant_bound(extent, Direction::Upper, bounds_);
      if (!bound.defined()) {
        throw InputError(fmt::format(
            "the schedule gives \"{}\" a size with no constant bound; compute it per block, or use "
            "bound_storage",
            allocation->name));
      }
      count *= std::max<std::int64_t>(as_const_int(bound).value_or(1), 1);
    }
    const std::size_t bytes = (count + allocation->padding) * allocation->type.bytes();
    if (bytes <= kMaxStackBytes && allocation->memory_type != Halide::MemoryType::Heap) {
      return Allocate::make(allocation->name, allocation->type, allocation->memory_type,
                            {static_cast<int>(count)}, const_true(), mutate(allocation->body),
                            Expr(), {}, allocation->padding);
    }
    // Places are never reused, since Halide tells LLVM that different buffers do not alias.
    std::size_t& used = in_task_ ? sizes_.task : sizes_.shared;
    const Expr place = Call::make(Halide::Handle(), kScratchCall,
                                  {Expr(static_cast<std::uint64_t>(used))}, Call::Extern);
    used += (bytes / CONVC_RT_ALIGNMENT + 1) * CONVC_RT_ALIGNMENT;
    placed_.insert(allocation->name);
    return LetStmt::make(allocation->name, place, mutate(allocation->body));
  }

  Stmt visit(const Free* free) override {
    return placed_.count(free->name) != 0 ? Evaluate::make(0) : free;
  }

  ScratchSizes& sizes_;
  Scope<Interval> bounds_;
  std::set<std::string> placed_;
  bool in_task_ = false;
};

class RedirectCalls : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    if (starts_with(call->name, "halide_error")) {
      std::string check = call->name;
      for (const Expr& argument : call->args) {
        if (const auto* text = argument.as<StringImm>()) check += " " + text->value;
      }
      return Call::make(call->type, runtime_symbol("convc_rt_failed_check"), {check}, Call::Extern);
    }
    const std::string name =
        call->name == "halide_do_par_for" ? "convc_rt_parallel_for" : call->name;
    if (!starts_with(name, "convc_rt_")) return IRMutator::visit(call);
    // Added only now, so that a task's closure does not capture the caller's context.
    std::vector<Expr> arguments = mutate(call->args);
    arguments.insert(arguments.begin(), Variable::make(Halide::Handle(), "__user_context"));
    return Call::make(call->type, runtime_symbol(name), arguments, Call::Extern);
  }
};

}  // namespace

Stmt place_in_workspace(const Stmt& body, ScratchSizes& sizes) {
  return PlaceInWorkspace(sizes).mutate(body);
}

void redirect_runtime_calls(Halide::Module& module) {
  for (LoweredFunc& function : module.functions()) {
    function.body = RedirectCalls().mutate(function.body);
  }
}

}  // namespace convc
