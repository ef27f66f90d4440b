#include "core/reference/routines.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/graph/arithmetic.h"

namespace convc::ir {
namespace {

// The places from `first` on, by their elements.
std::vector<std::int64_t> ranked(const Array& array, std::int64_t first, std::int64_t count,
                                 bool largest_first) {
  std::vector<std::int64_t> places(count);
  std::iota(places.begin(), places.end(), first);
  std::stable_sort(places.begin(), places.end(), [&](std::int64_t a, std::int64_t b) {
    const Number low = array.number(largest_first ? b : a),
                 high = array.number(largest_first ? a : b);
    return low < high || (!std::isnan(low) && std::isnan(high));
  });
  return places;
}

void rank(const Array& input, bool largest_first, Array& result) {
  const std::int64_t length = input.sizes[1], wanted = result.sizes[1];
  for (std::int64_t row = 0; row < input.sizes[0]; ++row) {
    const std::vector<std::int64_t> places = ranked(input, row * length, length, largest_first);
    for (std::int64_t i = 0; i < wanted; ++i)
      result.set_number(row * wanted + i, places.at(i) - row * length);
  }
}

void append_place(std::int64_t place, Array& list) {
  list.set(0, list.get(0) + 1);
  list.set_number(static_cast<std::int64_t>(list.get(0)), place);
}

// Every step is rounded to F32.
bool overlap_beyond(const Array& boxes, std::int64_t a, std::int64_t b, double most) {
  float shared = 1, first = 1, second = 1;
  for (int axis = 0; axis < 2; ++axis) {
    const auto side = [&](std::int64_t box, int corner) {
      return static_cast<float>(boxes.get(4 * box + 2 * corner + axis));
    };
    const float length = std::min(side(a, 1), side(b, 1)) - std::max(side(a, 0), side(b, 0));
    if (!(length > 0)) return false;
    shared *= length;
    first *= side(a, 1) - side(a, 0);
    second *= side(b, 1) - side(b, 0);
  }
  return shared / (first + second - shared) > most;
}

void suppress(const std::vector<ValueId>& inputs, const ArrayOf& array_of, Array& result) {
  const Array &boxes = array_of(inputs[0]), &scores = array_of(inputs[1]);
  const std::int64_t classes = scores.sizes[1], count = scores.sizes[2];
  const double most_kept = array_of(inputs[2]).get(0), most_overlap = array_of(inputs[3]).get(0);
  for (std::int64_t row = 0; row < scores.sizes[0] * classes; ++row) {
    std::vector<std::int64_t> kept;
    for (const std::int64_t place : ranked(scores, row * count, count, true)) {
      const std::int64_t box = row / classes * count + place % count;
      const auto hides = [&](std::int64_t other) {
        return overlap_beyond(boxes, box, other, most_overlap);
      };
      if (static_cast<double>(kept.size()) >= most_kept ||
          (inputs.size() > 4 && !(scores.get(place) > array_of(inputs[4]).get(0))) ||
          std::any_of(kept.begin(), kept.end(), hides))
        continue;
      kept.push_back(box);
      append_place(place, result);
    }
  }
}

void scatter(const Array& rows, const Array& updates, int reducer, Array& result) {
  constexpr Operation kCombine[] = {Operation::Add, Operation::Mul, Operation::Min, Operation::Max};
  const DType type = result.dtype;
  const Term combined{kCombine[std::max(reducer, 0)], type, {total(type), total(type)}};
  const std::int64_t inner = result.sizes[1];
  for (std::int64_t i = 0, count = updates.count(); i < count; ++i) {
    const std::int64_t place = static_cast<std::int64_t>(rows.get(i / inner)) * inner + i % inner;
    Scalar update = Scalar::of(type, updates.number(i));
    if (reducer != Routine::kReplaces)
      update = calculate(combined, Scalar::of(type, result.number(place)), update);
    result.set_number(place, update.number(type));
  }
}

}  // namespace

void run_routine(const Routine& routine, const ArrayOf& array_of, Array& result) {
  const Array& first = array_of(routine.inputs[0]);
  switch (routine.kind) {
    case Routine::Kind::Rank:
      return rank(first, routine.option != 0, result);
    case Routine::Kind::Find:
      for (std::int64_t i = 0, count = first.count(); i < count; ++i) {
        if (first.get(i) != 0) append_place(i, result);
      }
      return;
    case Routine::Kind::Suppress:
      return suppress(routine.inputs, array_of, result);
    case Routine::Kind::Scatter:
      result.bytes = first.bytes;
      return scatter(array_of(routine.inputs[1]), array_of(routine.inputs[2]), routine.option,
                     result);
    case Routine::Kind::Pool:
      result.bytes = first.bytes;
  }
}

}  // namespace convc::ir
