// Turns Dims into the numbered constants and formulas of runtime/src/model.h.
#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "core/graph/graph.h"
#include "runtime/src/model.h"

namespace convc {

class Slots {
 public:
  // A layer's symbols that are no size of an input are given by the caller, and come first.
  explicit Slots(const ir::Graph& graph);

  convc_rt_slot of(const ir::Dim& dim);
  std::vector<convc_rt_slot> of(const ir::Shape& dims);
  // Those so far that follow from these late symbols, in order.
  [[nodiscard]] std::vector<convc_rt_slot> dependents_of(
      const std::vector<convc_rt_slot>& changed) const;

  std::vector<std::int64_t> constants;
  std::vector<convc_rt_formula> formulas;

 private:
  convc_rt_slot of_atom(int number);
  convc_rt_slot formula(int operation, int a, int b);

  std::map<ir::Dim, convc_rt_slot> dims_;
  std::map<int, convc_rt_slot> atoms_;
  std::map<std::tuple<int, int, int>, convc_rt_slot> known_;
};

}  // namespace convc
