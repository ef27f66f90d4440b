#include <set>

#include "schedules/cpu/passes.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

constexpr int kPieceBytes = 16;

int bytes_of(Halide::Type type) {
  return type.bytes() * type.lanes();
}

// The top bit of an address, which is clear in every x86 program, as LLVM does not know.
Expr opaque_zero() {
  const Expr input = Variable::make(Halide::type_of<halide_buffer_t*>(), kInputBuffer + ".buffer");
  return Halide::cast<int>(Halide::reinterpret<std::uint64_t>(input) >> 63);
}

// Pieces arise where a stack array is written in wide vectors and read in narrow ones.
class KeepPiecesApart : public IRMutator {
  using IRMutator::visit;

  // LLVM makes one longer vector of stores that overlap, so those count as well.
  static bool is_uneven(const Store* store) {
    const int bytes = bytes_of(store->value.type());
    const auto* ramp = store->index.as<Ramp>();
    const auto first = ramp != nullptr ? as_const_int(ramp->base) : std::nullopt;
    const bool overlaps = bytes > kPieceBytes && first && *first % ramp->lanes != 0;
    return overlaps || (bytes > 2 * kPieceBytes && bytes % (4 * kPieceBytes) == 2 * kPieceBytes);
  }

  Stmt visit(const Store* store) override {
    Stmt rewritten = IRMutator::visit(store);
    if (!store->param.defined() && is_uneven(store)) uneven_.insert(store->name);
    return rewritten;
  }

  Expr visit(const Load* load) override {
    Expr piece = IRMutator::visit(load);
    if (bytes_of(load->type) != kPieceBytes || uneven_.count(load->name) == 0) return piece;
    const Halide::Type words = Halide::Int(32, kPieceBytes / 4);
    return reinterpret(load->type,
                       reinterpret(words, piece) | Broadcast::make(opaque_zero(), words.lanes()));
  }

  std::set<std::string> uneven_;
};

}  // namespace

Lowering::Pass keep_pieces_apart(const Cpu& cpu) {
  if (cpu.is_source || Halide::Target(cpu.platform.halide_target).arch != Halide::Target::X86)
    return [](const Stmt& body) { return body; };
  return [](const Stmt& body) { return KeepPiecesApart().mutate(body); };
}

}  // namespace convc
