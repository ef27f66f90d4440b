// NCHW with vectors across channels: small squares are transposed in registers on the way in and
// on the way out, so that the product is the same as in NHWC.
#include "schedules/cpu/loop_nest.h"

namespace convc {
namespace {

using Halide::Expr;
using Halide::Func;
using Halide::Var;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// Halide turns strided stores into shuffles only where they leave no gap. This fills the gaps.
class InterleaveStores : public IRMutator {
 public:
  InterleaveStores(std::string buffer, int stride) : buffer_(std::move(buffer)), stride_(stride) {}

 private:
  using IRMutator::visit;

  Stmt visit(const ProducerConsumer* node) override {
    if (!node->is_producer || node->name != buffer_) return IRMutator::visit(node);
    strided_ = others_ = 0;
    const Stmt fill = mutate(node->body);
    if (strided_ == 0 || others_ > 0) return node;
    const int lanes = type_.lanes();
    std::vector<Expr> rows;
    for (int row = 0; row < stride_; ++row) {
      const Expr index = Ramp::make(std::min(row, strided_ - 1) * lanes, 1, lanes);
      rows.push_back(Load::make(type_, rows_, index, {}, {}, const_true(lanes), {}));
    }
    const int size = stride_ * lanes;
    const Stmt shuffle = Store::make(buffer_, Shuffle::make_interleave(rows),
                                     Ramp::make(0, 1, size), {}, const_true(size), {});
    return Allocate::make(rows_, type_.element_of(), Halide::MemoryType::Stack, {size},
                          const_true(), Block::make({fill, shuffle, Free::make(rows_)}));
  }

  Stmt visit(const Store* store) override {
    if (store->name != buffer_) return store;
    const auto* ramp = store->index.as<Ramp>();
    if (ramp == nullptr || !is_const(ramp->stride, stride_) || !is_const(ramp->base, strided_)) {
      ++others_;
      return store;
    }
    type_ = store->value.type();
    return Store::make(rows_, store->value, Ramp::make(strided_++ * ramp->lanes, 1, ramp->lanes),
                       {}, store->predicate, {});
  }

  const std::string buffer_;
  const std::string rows_ = buffer_ + "_rows";
  const int stride_;
  Halide::Type type_;
  int strided_ = 0;
  int others_ = 0;
};

}  // namespace

void LoopNest::hold_transposed(Func square, const Halide::LoopLevel& level, const Side& written,
                               const Side& read) {
  const int pitch = next_power_of_two(read.size);
  square.compute_at(level)
      .store_in(Halide::MemoryType::Stack)
      .reorder_storage(read.var, written.var)
      .reorder(written.var, read.var)
      .vectorize(written.var)
      .unroll(read.var)
      .never_partition_all();
  for (const Var& var : square.args()) {
    const int size = var.same_as(read.var)      ? read.size
                     : var.same_as(written.var) ? written.size
                                                : 1;
    square.bound_extent(var, size).bound_storage(var, var.same_as(read.var) ? pitch : size);
  }
  lowering_.passes.emplace_back([name = square.name(), pitch](const Stmt& body) {
    return InterleaveStores(name, pitch).mutate(body);
  });
}

}  // namespace convc
