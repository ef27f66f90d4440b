#include "schedules/cpu/passes.h"

#include "schedules/statements.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

Expr unmasked(const Load* load) {
  if (is_const_one(load->predicate) || load->name == kInputBuffer ||
      starts_with(load->name, kResidualBuffer)) {
    return load;
  }
  return Load::make(load->type, load->name, load->index, load->image, load->param,
                    const_true(load->type.lanes()), load->alignment);
}

class PreferDenseVectors : public IRMutator {
 public:
  PreferDenseVectors(const Cpu& cpu, std::string output) : cpu_(cpu), output_(std::move(output)) {}

 private:
  using IRMutator::visit;

  // When a dense access will do, and the predicate that it then needs.
  static std::pair<Expr, Expr> dense_case(const Ramp* ramp, const Expr& predicate, bool masks) {
    if (masks || is_const_one(predicate)) return {ramp->stride == 1, predicate};
    return {ramp->stride == 1 && VectorReduce::make(VectorReduce::And, predicate, 1),
            const_true(ramp->lanes)};
  }

  static const Ramp* run_time_ramp(const Expr& index) {
    const auto* ramp = index.as<Ramp>();
    return ramp != nullptr && !is_const(ramp->stride) ? ramp : nullptr;
  }

  // A stage that reads the input gets its two versions as a whole. Within one loop, LLVM would
  // prepare the general case's addresses on the fast path too.
  Stmt visit(const ProducerConsumer* stage) override {
    if (!stage->is_producer || input_is_dense_ || stage->name == output_)
      return IRMutator::visit(stage);
    const ScopedValue<bool> dense(input_is_dense_, true);
    reads_input_ = false;
    Stmt body = mutate(stage->body);
    if (reads_input_) body = IfThenElse::make(pixel_stride_ == 1, body, stage->body);
    return ProducerConsumer::make_produce(stage->name, body);
  }

  Expr visit(const Load* load) override {
    const Ramp* ramp = run_time_ramp(load->index);
    if (ramp == nullptr) return IRMutator::visit(load);
    const bool masks = cpu_.has_masks || (cpu_.masks_float_loads && load->type.bits() == 32);
    auto [is_dense, predicate] = dense_case(ramp, load->predicate, masks);
    if (input_is_dense_ && equal(ramp->stride, pixel_stride_)) {
      reads_input_ = true;
      is_dense = simplify(substitute(pixel_stride_, 1, is_dense));
    }
    Expr dense = Load::make(load->type, load->name, Ramp::make(ramp->base, 1, ramp->lanes),
                            load->image, load->param, predicate, {});
    if (is_const_one(is_dense)) return dense;
    return Call::make(load->type, Call::if_then_else, {is_dense, dense, load}, Call::PureIntrinsic);
  }

  // The general case is a loop over the lanes, which takes little code.
  Stmt visit(const Store* store) override {
    const Ramp* ramp = run_time_ramp(store->index);
    if (ramp == nullptr) return IRMutator::visit(store);
    const Halide::Type type = store->value.type();
    const std::string values = unique_name("lane_values");
    const std::string mask = unique_name("lane_mask");
    const Expr value = Variable::make(type, unique_name("stored"));
    const Expr lane = Variable::make(Halide::Int(32), unique_name("lane"));
    const auto spill = [&](const std::string& name, const Expr& vector, const Stmt& use) {
      const Stmt write =
          Store::make(name, vector, Ramp::make(0, 1, ramp->lanes), {}, const_true(ramp->lanes), {});
      return Allocate::make(name, vector.type().element_of(), Halide::MemoryType::Stack,
                            {ramp->lanes}, const_true(),
                            Block::make({write, use, Free::make(name)}));
    };
    const auto element = [&](const std::string& name, Halide::Type of) {
      return Load::make(of, name, lane, {}, {}, const_true(), {});
    };
    Stmt scatter = Store::make(store->name, element(values, type.element_of()),
                               ramp->base + lane * ramp->stride, store->param, const_true(), {});
    scatter = For::make(lane.as<Variable>()->name, 0, ramp->lanes, ForType::Serial,
                        Halide::Partition::Never, Halide::DeviceAPI::None,
                        IfThenElse::make(element(mask, Halide::Int(32)) != 0, scatter));
    scatter =
        spill(values, value,
              spill(mask, Cast::make(Halide::Int(32, ramp->lanes), store->predicate), scatter));
    const auto [is_dense, predicate] = dense_case(ramp, store->predicate, cpu_.has_masks);
    const Stmt dense = Store::make(store->name, value, Ramp::make(ramp->base, 1, ramp->lanes),
                                   store->param, predicate, {});
    return LetStmt::make(value.as<Variable>()->name, mutate(store->value),
                         IfThenElse::make(is_dense, dense, scatter));
  }

  const Cpu& cpu_;
  const std::string output_;
  const Expr pixel_stride_ = Variable::make(Halide::Int(32), kInputBuffer + ".stride.1");
  bool input_is_dense_ = false;
  bool reads_input_ = false;
};

class HoistDivisions : public IRMutator {
  using IRMutator::visit;

  struct OpenLet {
    std::string name;
    std::map<Expr, std::string, IRDeepCompare> quotients;
  };

  Stmt visit(const LetStmt* let) override {
    const Expr value = mutate(let->value);
    lets_.push_back({let->name, {}});
    Stmt body = mutate(let->body);
    for (const auto& [quotient, name] : lets_.back().quotients)
      body = LetStmt::make(name, quotient, body);
    lets_.pop_back();
    return LetStmt::make(let->name, value, body);
  }

  // Null unless the operand is the name of an enclosing let.
  OpenLet* definition(const Expr& operand) {
    const auto* variable = operand.as<Variable>();
    for (auto let = lets_.rbegin(); variable != nullptr && let != lets_.rend(); ++let) {
      if (let->name == variable->name) return &*let;
    }
    return nullptr;
  }

  template <typename Division>
  Expr visit_division(const Division* division) {
    OpenLet* top = definition(division->a);
    OpenLet* bottom = definition(division->b);
    if (top == nullptr || bottom == nullptr) return IRMutator::visit(division);
    std::string& name = std::max(top, bottom)->quotients[division];
    if (name.empty()) name = unique_name("quotient");
    return Variable::make(division->type, name);
  }
  Expr visit(const Div* division) override { return visit_division(division); }
  Expr visit(const Mod* division) override { return visit_division(division); }

  std::vector<OpenLet> lets_;
};

Stmt collapsed(const For* outer) {
  if (!outer->is_parallel()) return outer;
  std::vector<Stmt> between;  // lets and guards, which move inside
  Stmt body = outer->body;
  while (body.as<LetStmt>() ||
         (body.as<IfThenElse>() && !body.as<IfThenElse>()->else_case.defined())) {
    between.push_back(body);
    body = body.as<LetStmt>() ? body.as<LetStmt>()->body : body.as<IfThenElse>()->then_case;
  }
  const For* inner = body.as<For>();
  if (inner == nullptr || !inner->is_parallel()) return outer;

  const std::string name = outer->name + ".and_inner";
  const Expr task = Variable::make(Halide::Int(32), name);
  Expr extent = inner->extent;
  body = LetStmt::make(inner->name, inner->min + task % extent, inner->body);
  for (auto node = between.rbegin(); node != between.rend(); ++node) {
    if (const auto* let = node->as<LetStmt>()) {
      body = LetStmt::make(let->name, let->value, body);
      extent = substitute(let->name, let->value, extent);
    } else {
      body = IfThenElse::make(node->as<IfThenElse>()->condition, body);
    }
  }
  if (expr_uses_var(extent, outer->name)) return outer;
  return For::make(name, 0, outer->extent * extent, outer->for_type, outer->partition_policy,
                   outer->device_api, LetStmt::make(outer->name, outer->min + task / extent, body));
}

Expr unsaturated(const Call* call) {
  if (!call->is_intrinsic(Call::rounding_mul_shift_right) || call->type.bits() != 32 ||
      !is_const(call->args[2], 31))
    return call;
  const Halide::Type wide = call->type.widen(), bits = wide.with_code(Halide::Type::UInt);
  const Expr product = cast(bits, cast(wide, call->args[0]) * cast(wide, call->args[1]));
  return cast(call->type, (product + make_const(bits, 1 << 30)) >> 31);
}

Stmt with_odd_interleaving_named(const Store* store) {
  Expr value = store->value;
  while (const auto* let = value.as<Let>()) value = let->body;
  const auto* shuffle = value.as<Shuffle>();
  if (shuffle == nullptr || !shuffle->is_interleave() || value.type().bits() != 64 ||
      shuffle->vectors[0].type().lanes() % 2 == 0)
    return store;
  const std::string name = unique_name("interleaved");
  return LetStmt::make(name, store->value,
                       Store::make(store->name, Variable::make(value.type(), name), store->index,
                                   store->param, store->predicate, store->alignment));
}

}  // namespace

Stmt name_odd_interleavings(const Stmt& body) {
  return RewriteEach<Store>(with_odd_interleaving_named).mutate(body);
}

Lowering::Pass unsaturate_products(const Cpu& cpu) {
  const bool is_x86 = Halide::Target(cpu.platform.halide_target).arch == Halide::Target::X86;
  return [wanted = is_x86 && !cpu.is_source](const Stmt& body) {
    return wanted ? RewriteEach<Call>(unsaturated).mutate(body) : body;
  };
}

Lowering::Pass prefer_dense_vectors(const Cpu& cpu, const std::string& output) {
  return [=](const Stmt& body) { return PreferDenseVectors(cpu, output).mutate(body); };
}

Stmt hoist_divisions(const Stmt& body) {
  return HoistDivisions().mutate(body);
}

Stmt collapse_parallel_loops(const Stmt& body) {
  return RewriteEach<For>(collapsed).mutate(body);
}

Stmt unmask_padded_loads(const Stmt& body) {
  return RewriteEach<Load>(unmasked).mutate(body);
}

}  // namespace convc
