#include "schedules/cpu/passes.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

class UnmaskLoads : public IRMutator {
  using IRMutator::visit;

  Expr visit(const Load* load) override {
    if (is_const_one(load->predicate) || load->name == kInputBuffer ||
        load->name == kResidualBuffer) {
      return IRMutator::visit(load);
    }
    return Load::make(load->type, load->name, mutate(load->index), load->image, load->param,
                      const_true(load->type.lanes()), load->alignment);
  }
};

}  // namespace

Stmt unmask_padded_loads(const Stmt& body) {
  return UnmaskLoads().mutate(body);
}

}  // namespace convc
