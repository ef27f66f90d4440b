// Einsum, as one matrix product for each further operand.
#include <algorithm>
#include <cctype>

#include "frontends/operators/convolutions.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// A letter names each axis. Those of an ellipsis get digits, from its last axis backwards.
struct Labelled {
  ValueId value = kNoValue;
  std::string labels;
};

bool holds(const std::string& labels, char label) {
  return labels.find(label) != std::string::npos;
}

template <typename Test>
std::string labels_that(const std::string& labels, const Test& test) {
  std::string some;
  for (const char label : labels) {
    if (test(label) && !holds(some, label)) some += label;
  }
  return some;
}

std::string spelled_out(std::string term, int ellipsis_rank) {
  const std::size_t dots = term.find("...");
  if (dots != std::string::npos) term.erase(dots, 3);
  if (!std::all_of(term.begin(), term.end(), [](unsigned char c) { return std::isalpha(c) != 0; }))
    throw InputError("its equation has a term that is not letters and at most one ellipsis");
  for (int axis = 0; axis < ellipsis_rank && dots != std::string::npos; ++axis)
    term.insert(dots, 1, static_cast<char>('0' + axis));
  return term;
}

class Einsum {
 public:
  explicit Einsum(const Operator& op) : b_(op.builder) {
    std::string equation = op.required<std::string>("equation");
    equation.erase(std::remove(equation.begin(), equation.end(), ' '), equation.end());
    const std::size_t arrow = equation.find("->");
    const std::string terms = equation.substr(0, arrow) + ",";
    if (std::count(terms.begin(), terms.end(), ',') != static_cast<int>(op.inputs.size()))
      throw InputError("its equation has not one term for each input");
    int ellipsis_rank = 0;
    std::string all;
    for (std::size_t start = 0; start < terms.size(); start = terms.find(',', start) + 1) {
      const std::string term = terms.substr(start, terms.find(',', start) - start);
      const ValueId value = op.input(operands_.size());
      const int unnamed = b_.rank(value) - static_cast<int>(spelled_out(term, 0).size());
      const std::string labels = spelled_out(term, unnamed);
      op.check_rank(operands_.size(), static_cast<int>(labels.size()));
      ellipsis_rank = std::max(ellipsis_rank, unnamed);
      for (std::size_t axis = 0; axis < labels.size(); ++axis) {
        Dim& size = sizes_.try_emplace(labels[axis], 1).first->second;
        size = b_.broadcast({{size}, {b_.shape(value)[axis]}})[0];
      }
      operands_.push_back({value, labels});
      all += labels;
    }
    std::sort(all.begin(), all.end());
    const auto is_single = [&](char label) {
      return label > '9' && std::count(all.begin(), all.end(), label) == 1;
    };
    result_ = spelled_out(arrow == std::string::npos ? "..." + labels_that(all, is_single)
                                                     : equation.substr(arrow + 2),
                          ellipsis_rank);
    if (labels_that(result_, [&](char label) { return holds(all, label); }) != result_)
      throw InputError("its equation's result has a letter twice, or one that no input has");
  }

  ValueId lower() {
    Labelled held = operands_[0];
    for (std::size_t i = 1; i < operands_.size(); ++i) {
      std::string needed = result_;
      for (std::size_t later = i + 1; later < operands_.size(); ++later)
        needed += operands_[later].labels;
      held = product(held, operands_[i], needed);
    }
    return arranged(held, result_);
  }

 private:
  [[nodiscard]] Shape shape_for(const std::string& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  // With these axes, and summed along its others. Axes of one letter give their diagonal.
  ValueId arranged(const Labelled& operand, const std::string& kept) {
    const std::string summed =
        labels_that(operand.labels, [&](char label) { return !holds(kept, label); });
    Formulas position;
    for (const char label : operand.labels)
      position.push_back(index(static_cast<int>((kept + summed).find(label))));
    return b_.reduce(shape_for(kept),
                     {Reducer::Sum,
                      shape_for(summed),
                      at(b_.spread(operand.value, shape_for(operand.labels)), position),
                      {}});
  }

  Labelled product(const Labelled& left, const Labelled& right, const std::string& needed) {
    const auto some = [&](const Labelled& own, const Labelled& other, bool is_shared,
                          bool is_needed) {
      return labels_that(own.labels, [&](char label) {
        return holds(other.labels, label) == is_shared && holds(needed, label) == is_needed;
      });
    };
    const std::string batch = some(left, right, true, true), depth = some(left, right, true, false);
    const std::string rows = some(left, right, false, true),
                      columns = some(right, left, false, true);
    const auto matrices = [&](const Labelled& operand, const std::string& first,
                              const std::string& second) {
      Shape shape = shape_for(batch);
      shape.insert(shape.end(),
                   {element_count(shape_for(first)), element_count(shape_for(second))});
      return b_.reshape(arranged(operand, batch + first + second), shape);
    };
    const ValueId first = matrices(left, rows, depth);
    const std::string labels = batch + rows + columns;
    return {b_.reshape(multiply(b_, first, matrices(right, depth, columns)), shape_for(labels)),
            labels};
  }

  Builder& b_;
  std::vector<Labelled> operands_;
  std::map<char, Dim> sizes_;
  std::string result_;
};

}  // namespace

Operators einsum_operators() {
  return {{"Einsum", [](const Operator& op) { return Results{Einsum(op).lower()}; }}};
}

}  // namespace convc
