#include "compiler/codegen/tables/slots.h"

#include <optional>
#include <set>

namespace convc {

Slots::Slots(const ir::Graph& graph) {
  std::set<int> given;
  for (int symbol = 0; symbol < static_cast<int>(graph.typical.size()); ++symbol)
    given.insert(symbol);
  for (const ir::Port& input : graph.inputs) {
    for (const ir::Dim& size : graph.values[input.value].shape)
      given.erase(size.as_symbol().value_or(-1));
  }
  const auto define = [&](int symbol, int operation, int a, int b) {
    atoms_[ir::Dim::symbol(symbol).terms().begin()->first[0]] = formula(operation, a, b);
  };
  for (const int symbol : given) {
    if (const int part = symbol - graph.seed_symbol;
        graph.seed_symbol >= 0 && (part == 0 || part == 1)) {
      define(symbol, CONVC_RT_SEED, of(part), of(part));
    } else if (graph.late.count(symbol) == 0) {
      define(symbol, CONVC_RT_GIVEN, symbol, 0);
    }
  }
  for (std::size_t input = 0; input < graph.inputs.size(); ++input) {
    const ir::Shape& shape = graph.values[graph.inputs[input].value].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (const auto symbol = shape[axis].as_symbol())
        define(*symbol, CONVC_RT_SIZE_OF, static_cast<int>(input), static_cast<int>(axis));
    }
  }
  for (const auto& [symbol, late] : graph.late) {
    const convc_rt_slot start = of(late.start);
    define(symbol, CONVC_RT_LATE, start, of(symbol));
  }
}

std::vector<convc_rt_slot> Slots::dependents_of(const std::vector<convc_rt_slot>& changed) const {
  std::set<convc_rt_slot> stale(changed.begin(), changed.end());
  std::vector<convc_rt_slot> dependents;
  for (convc_rt_slot slot = changed.back() + 1; slot < static_cast<int>(formulas.size()); ++slot) {
    const convc_rt_formula& f = formulas[slot];
    if (stale.count(f.a) + stale.count(f.b) > 0) dependents.push_back(*stale.insert(slot).first);
  }
  return dependents;
}

convc_rt_slot Slots::formula(int operation, int a, int b) {
  const auto [entry, is_new] =
      known_.try_emplace({operation, a, b}, static_cast<convc_rt_slot>(formulas.size()));
  if (is_new) formulas.push_back({operation, a, b});
  return entry->second;
}

convc_rt_slot Slots::of_atom(int number) {
  if (const auto found = atoms_.find(number); found != atoms_.end()) return found->second;
  const ir::Dim::Atom& atom = ir::Dim::atom(number);
  const convc_rt_slot a = of(atom.a);
  const convc_rt_slot b = of(atom.b);
  if (atom.kind == ir::Dim::Atom::Kind::Real)
    return atoms_[number] = formula(CONVC_RT_REAL + atom.operation, a, b);
  return atoms_[number] = formula(
             atom.kind == ir::Dim::Atom::Kind::Minimum ? CONVC_RT_MINIMUM : CONVC_RT_QUOTIENT, a,
             b);
}

convc_rt_slot Slots::of(const ir::Dim& dim) {
  if (const auto found = dims_.find(dim); found != dims_.end()) return found->second;
  if (const auto number = dim.constant()) {
    constants.push_back(*number);
    return dims_[dim] = -static_cast<convc_rt_slot>(constants.size());
  }
  const auto join = [&](int operation, std::optional<convc_rt_slot>& held, convc_rt_slot next) {
    held = held ? formula(operation, *held, next) : next;
  };
  std::optional<convc_rt_slot> sum;
  for (const auto& [monomial, coefficient] : dim.terms()) {
    std::optional<convc_rt_slot> product;
    for (const int number : monomial) join(CONVC_RT_PRODUCT, product, of_atom(number));
    if (coefficient != 1 || !product) join(CONVC_RT_PRODUCT, product, of(coefficient));
    join(CONVC_RT_SUM, sum, *product);
  }
  return dims_[dim] = *sum;
}

std::vector<convc_rt_slot> Slots::of(const ir::Shape& dims) {
  std::vector<convc_rt_slot> slots;
  for (const ir::Dim& dim : dims) slots.push_back(of(dim));
  return slots;
}

}  // namespace convc
