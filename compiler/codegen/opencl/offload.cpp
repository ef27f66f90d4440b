#include "compiler/codegen/opencl/offload.h"

#include <fmt/format.h>

#include <utility>

#include "compiler/codegen/kernels/kernel_pipeline.h"
#include "compiler/codegen/opencl/printer.h"
#include "core/support/error.h"
#include "runtime/src/opencl/program.h"
#include "schedules/lowering.h"
#include "schedules/statements.h"

namespace convc {

const std::map<std::string, std::string_view>& opencl_sources();

namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

Expr int_variable(const std::string& name) {
  return Variable::make(Halide::Int(32), name);
}

// Replaces every nest of loops of one type by a single index, innermost loop fastest.
class FlattenLoops : public IRMutator {
 public:
  FlattenLoops(ForType type, const std::string& index) : type_(type), index_(int_variable(index)) {}

  Expr extent = 1;  // that of the largest nest

 private:
  using IRMutator::visit;

  Stmt visit(const LetStmt* let) override {
    Stmt result = IRMutator::visit(let);
    for (Expr* count : {&inner_, &extent}) *count = substitute(let->name, let->value, *count);
    return result;
  }

  Stmt visit(const For* loop) override {
    if (loop->for_type != type_) return IRMutator::visit(loop);
    if (is_const_one(loop->extent) && type_ == ForType::GPUBlock)
      return mutate(LetStmt::make(loop->name, loop->min, loop->body));
    const bool outermost = depth_++ == 0;
    inner_ = 1;
    const Stmt body = mutate(loop->body);
    --depth_;
    const Expr position = outermost ? index_ / inner_ : index_ / inner_ % loop->extent;
    Stmt result = LetStmt::make(loop->name, loop->min + position, body);
    inner_ = simplify(inner_ * loop->extent);
    if (!outermost) return result;
    if (type_ == ForType::GPUBlock) {
      extent = inner_;
      return result;
    }
    extent = simplify(max(extent, inner_));
    return IfThenElse::make(index_ < inner_, result);
  }

  // A kernel cannot report a failed check, and its memory ends with its scope.
  Stmt visit(const AssertStmt* /*check*/) override { return Evaluate::make(0); }
  Stmt visit(const Free* /*free*/) override { return Evaluate::make(0); }

  ForType type_;
  Expr index_;
  Expr inner_ = 1;
  int depth_ = 0;
};

class ReadsBufferField : public IRVisitor {
 public:
  bool found = false;

 private:
  using IRVisitor::visit;
  void visit(const Call* call) override {
    found = found || call->call_type == Call::Extern || call->type.is_handle();
    IRVisitor::visit(call);
  }
};

// Halide may move a guard that is the same for all work-items out of its kernel.
class UncoverGuards : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Call* call) override {
    return call->name == kOpaqueCall ? mutate(call->args[0]) : IRMutator::visit(call);
  }
};

// Halide decides which stages are needed ahead of a work-item's guard, where a load is not safe.
Stmt sunk_into_guard(const LetStmt* let) {
  const auto* guard = let->body.as<IfThenElse>();
  if (guard == nullptr || guard->else_case.defined() || expr_uses_var(guard->condition, let->name))
    return let;
  return IfThenElse::make(guard->condition, LetStmt::make(let->name, let->value, guard->then_case));
}

class Offload : public IRMutator {
 public:
  explicit Offload(KernelDraft& draft)
      : name_(draft.name),
        images_(draft.images),
        frame_(draft.frame.get()),
        program_(draft.program) {
    if (draft.has_weights) buffers_ = {kWeightsBuffer, kTermsBuffer};
  }

 private:
  using IRMutator::visit;

  // Kernels work these out again, so that all they know of sizes and strides is in sight.
  Stmt visit(const LetStmt* let) override {
    ReadsBufferField reads;
    let->value.accept(&reads);
    if (reads.found) return IRMutator::visit(let);
    lets_.push_back(let);
    Stmt result = IRMutator::visit(let);
    lets_.pop_back();
    return result;
  }

  Stmt visit(const Allocate* allocation) override {
    const std::size_t count = allocation->constant_allocation_size();
    if (count == 0 || program_.intermediate_bytes.size() == CONVC_RT_INTERMEDIATES) {
      throw InputError(
          fmt::format("the schedule's intermediate \"{}\" is one too many, or has no "
                      "constant size below 2^31 elements",
                      allocation->name));
    }
    program_.intermediate_bytes.push_back(count * allocation->type.bytes());
    if (buffers_.empty()) buffers_ = {kWeightsBuffer, kTermsBuffer};
    buffers_.push_back(allocation->name);
    return mutate(allocation->body);
  }
  Stmt visit(const Free* /*free*/) override { return Evaluate::make(0); }

  [[nodiscard]] Stmt within_lets(Stmt body) const {
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
      body = LetStmt::make((*let)->name, (*let)->value, body);
    return body;
  }

  // Lets the simplifier see which vectors are aligned.
  static Stmt with_aligned_strides(const Stmt& body, const std::vector<KernelImage>& images) {
    std::map<std::string, Expr> strides;
    for (const KernelImage& image : images) {
      for (int axis = 0; axis < ir::kMaxRank && image.alignment > 1; ++axis) {
        const std::string stride = fmt::format("{}.stride.{}", image.name, axis);
        strides[stride] = int_variable(stride) / image.alignment * image.alignment;
      }
    }
    return strides.empty() ? body : simplify(substitute(strides, body));
  }

  static OpenclText print(OpenclKernel kernel) {
    KernelFrame frame;
    if (kernel.frame != nullptr) {
      frame = *std::exchange(kernel.frame, &frame);
      for (auto& piece : frame.pieces)
        piece.second = with_aligned_strides(piece.second, kernel.images);
    }
    kernel.body = with_aligned_strides(kernel.body, kernel.images);
    return print_opencl(kernel);
  }

  // Adds the stage, and returns the host's call of it. `last` is the frame's `rows`.
  Stmt launch(const Stmt& body, const KernelFrame* frame, int size, const Expr& groups,
              const Expr& last) {
    const int index = static_cast<int>(program_.stages.size());
    if (index == CONVC_RT_MOST_STAGES) throw InputError("the schedule has too many kernels");
    OpenclKernel kernel{
        fmt::format("{}_{}", name_, index), body, images_, buffers_, {}, size, frame};
    Closure closure;
    closure.include(body);
    if (frame != nullptr) {
      for (const auto& piece : frame->pieces) closure.include(piece.second);
      for (const auto& named : frame->sizes) closure.include(Evaluate::make(named.second));
    }
    std::vector<Expr> ints;
    for (const auto& variable : closure.vars) {
      if (starts_with(variable.first, "frame.")) continue;
      kernel.ints.push_back(variable.first);
      ints.push_back(int_variable(variable.first));
    }
    const OpenclText general = print(kernel);
    program_.source += general.source;
    OpenclProgram::Stage stage{
        kernel.name, {}, size, static_cast<int>(ints.size()), general.widest, general.local_bytes};
    stage.buffer_count = static_cast<int>(buffers_.size());
    if (frame != nullptr) {
      ++stage.int_count;
      stage.kind = frame->on_tensor_cores ? CONVC_RT_MATRIX_GROUPS : CONVC_RT_ANY_GROUPS;
      stage.copying_items = frame->copying_items;
      stage.resident_groups = frame->resident_groups;
    }
    for (std::size_t i = 0; i < images_.size(); ++i) {
      if (images_[i].alignment > 0 || general.widest[i] == 1) continue;
      kernel.images[i].alignment = general.widest[i];
      kernel.name = stage.aligned_entry = stage.entry + "_aligned";
    }
    if (!stage.aligned_entry.empty()) program_.source += print(kernel).source;
    program_.stages.push_back(stage);
    ints.push_back(last);
    const Expr values = Call::make(Halide::Handle(), Call::make_struct, ints, Call::Intrinsic);
    return Evaluate::make(
        Call::make(Halide::Int(32), kLaunchCall, {index, groups, values}, Call::Extern));
  }

  Stmt visit(const Evaluate* statement) override {
    const auto* call = statement->value.as<Call>();
    if (call == nullptr || call->name != kFrameCall) return statement;
    KernelFrame frame = *frame_;
    for (auto& piece : frame.pieces) piece.second = simplify(within_lets(piece.second));
    return launch(Evaluate::make(0), &frame, frame.work_items, call->args[1], call->args[0]);
  }

  Stmt visit(const For* loop) override {
    if (loop->for_type != ForType::GPUBlock) return IRMutator::visit(loop);
    FlattenLoops groups(ForType::GPUBlock, "group");
    FlattenLoops items(ForType::GPUThread, "item");
    Stmt body = within_lets(items.mutate(groups.mutate(loop)));
    const auto size = as_const_int(simplify(items.extent));
    if (!size) throw InputError("the schedule has a work-group of no constant size");
    const auto launch_loop = [&](const char* name, const Expr& extent, ForType type) {
      body = For::make(name, 0, extent, type, Halide::Partition::Never, loop->device_api, body);
    };
    launch_loop("item", static_cast<int>(*size), ForType::GPUThread);
    launch_loop("group", Halide::Int(32).max(), ForType::GPUBlock);
    body = RewriteEach<LetStmt>(sunk_into_guard).mutate(simplify(body));
    return launch(body, nullptr, static_cast<int>(*size), groups.extent, 0);
  }

  std::string name_;
  const std::vector<KernelImage>& images_;
  const KernelFrame* frame_;
  OpenclProgram& program_;
  std::vector<std::string> buffers_;
  std::vector<const LetStmt*> lets_;
};

}  // namespace

Stmt offload_to_opencl(const Stmt& body, KernelDraft& draft) {
  // Programs may be joined, although each begins with this.
  draft.program.source = opencl_sources().at("preamble.cl");
  draft.program.image_count = static_cast<int>(draft.images.size());
  return UncoverGuards().mutate(Offload(draft).mutate(body));
}

HalfCodec opencl_half_codec() {
  const auto call = [](Halide::Type type, const char* function) {
    return [=](const Expr& value) { return Call::make(type, function, {value}, Call::PureExtern); };
  };
  return {call(Halide::Float(32), "widen_half"), call(Halide::UInt(16), "narrow_half")};
}

}  // namespace convc
