#include "compiler/codegen/cpp/printable.h"

#include <algorithm>

#include "compiler/codegen/kernels/fixed_rounding.h"

namespace convc {
namespace {

using Halide::Expr;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

class Printable : public IRMutator {
  using IRMutator::visit;

  // It rounds every constant to F32.
  Expr visit(const FloatImm* constant) override {
    if (constant->type.bits() < 64) return constant;
    return Reinterpret::make(constant->type,
                             Expr(reinterpret_bits<std::uint64_t>(constant->value)));
  }

  static Expr vector_of(const std::vector<Expr>& scalars) {
    const int lanes = static_cast<int>(scalars.size());
    if (lanes == 1) return scalars[0];
    Expr result = Broadcast::make(scalars[0], lanes);
    for (int lane = 1; lane < lanes; ++lane) {
      result = Select::make(Ramp::make(0, 1, lanes) == Broadcast::make(lane, lanes),
                            Broadcast::make(scalars[lane], lanes), result);
    }
    return result;
  }

  // It would declare the C library's function again, for vectors.
  static Expr lane_by_lane(const Call* call, const std::vector<Expr>& operands) {
    std::vector<Expr> results;
    for (int lane = 0; lane < call->type.lanes(); ++lane) {
      std::vector<Expr> own = operands;
      for (Expr& operand : own) operand = Shuffle::make_extract_element(operand, lane);
      results.push_back(Call::make(call->type.element_of(), call->name, own, call->call_type));
    }
    return vector_of(results);
  }

  // It rounds through an integer, which loses large values, NaN and the sign of a zero.
  Expr rounded(const Expr& value) {
    const Halide::Type type = value.type(), bits = type.with_code(halide_type_uint);
    const std::string name = unique_name("unrounded");
    const Expr x = Variable::make(type, name);
    const Expr sign =
        reinterpret(bits, x) & make_const(bits, std::uint64_t{1} << (bits.bits() - 1));
    const Expr size = reinterpret(type, reinterpret(bits, x) ^ sign);
    const Expr has_fraction = size < make_const(type, type.bits() == 64 ? 0x1p52 : 0x1p23);
    // Lowered here, since it declares only the vector types that it meets before its own lowering.
    const Expr whole =
        lower_round_to_nearest_ties_to_even(select(has_fraction, size, make_zero(type)));
    const Expr signed_whole = reinterpret(type, reinterpret(bits, whole) | sign);
    return mutate(Let::make(name, value, select(has_fraction, signed_whole, x)));
  }

  // It computes a function's operands anew for each lane, and cannot mask a load of one lane.
  Expr visit(const Call* call) override {
    // It declares no intrinsic, and leaves this one's vectors whole.
    if (call->name == kFusedCall && call->is_extern())
      return mutate(Call::make(call->type, call->name, call->args, Call::PureIntrinsic));
    if (call->is_intrinsic(Call::round)) return rounded(call->args[0]);
    // Widening arithmetic would hide its casts of masks from the visit below.
    if (std::any_of(call->args.begin(), call->args.end(), is_mask)) {
      if (const Expr plain = lower_intrinsic(call); plain.defined()) return mutate(plain);
    }
    if (call->type.is_scalar() || !call->is_extern()) return IRMutator::visit(call);
    std::vector<Expr> names;
    names.reserve(call->args.size());
    for (const Expr& operand : call->args)
      names.push_back(Variable::make(operand.type(), unique_name("operand")));
    Expr result = call->type.element_of() == Halide::Float(64) && !ends_with(call->name, "_f64")
                      ? lane_by_lane(call, names)
                      : Call::make(call->type, call->name, names, call->call_type);
    for (std::size_t i = 0; i < names.size(); ++i)
      result = Let::make(names[i].as<Variable>()->name, mutate(call->args[i]), result);
    return result;
  }

  // It shuffles only vectors of one length, and no scalars.
  Expr visit(const Shuffle* shuffle) override {
    const std::vector<Expr>& vectors = shuffle->vectors;
    const auto is_alike = [&](const Expr& vector) {
      return vector.type().is_vector() && vector.type() == vectors[0].type();
    };
    if (std::all_of(vectors.begin(), vectors.end(), is_alike)) return IRMutator::visit(shuffle);
    std::vector<Expr> elements;
    for (const Expr& vector : vectors) {
      const Expr whole = mutate(vector);
      for (int lane = 0; lane < whole.type().lanes(); ++lane)
        elements.push_back(whole.type().is_scalar() ? whole
                                                    : Shuffle::make_extract_element(whole, lane));
    }
    std::vector<Expr> chosen;
    chosen.reserve(shuffle->indices.size());
    for (const int index : shuffle->indices) chosen.push_back(elements[std::max(index, 0)]);
    return vector_of(chosen);
  }

  // In its vectors, truth is 255 if it comes from a comparison, and otherwise 1.
  static bool is_mask(const Expr& e) { return e.type().is_bool() && e.type().is_vector(); }
  Expr visit(const Cast* cast) override {
    if (!is_mask(cast->value) || is_mask(cast)) return IRMutator::visit(cast);
    return Select::make(mutate(cast->value), mutate(make_one(cast->type)),
                        mutate(make_zero(cast->type)));
  }
  template <typename Comparison>
  Expr visit_comparison(const Comparison* comparison) {
    if (!is_mask(comparison->a)) return IRMutator::visit(comparison);
    const Halide::Type bytes = Halide::UInt(8, comparison->type.lanes());
    return mutate(
        Comparison::make(Cast::make(bytes, comparison->a), Cast::make(bytes, comparison->b)));
  }
  Expr visit(const EQ* comparison) override { return visit_comparison(comparison); }
  Expr visit(const NE* comparison) override { return visit_comparison(comparison); }

  // Clang gives the `!` of a vector another type.
  Expr visit(const Not* opposite) override {
    if (!is_mask(opposite)) return IRMutator::visit(opposite);
    return mutate(EQ::make(opposite->a, const_false(opposite->type.lanes())));
  }

  // Dividing by zero gives zero, and a masked lane may do so. It guards only signed types.
  template <typename Division>
  Expr visit_division(const Division* division) {
    if (!division->type.is_uint() || is_const(division->b)) return IRMutator::visit(division);
    const Expr divisor = mutate(division->b), zero = make_zero(division->type);
    return Select::make(
        divisor == zero, zero,
        Division::make(mutate(division->a), Max::make(divisor, make_one(division->type))));
  }
  Expr visit(const Div* division) override { return visit_division(division); }
  Expr visit(const Mod* division) override { return visit_division(division); }
};

}  // namespace

Stmt printable_as_cpp(const Stmt& body) {
  return Printable().mutate(body);
}

}  // namespace convc
