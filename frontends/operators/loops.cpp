#include "frontends/operators/loops.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace convc {
namespace {

using ir::Dim;
using ir::Passage;
using ir::Shape;
using ir::ValueId;

constexpr std::int64_t kMostUnrolledTrips = 4096;

// A loop that only unrolling can give.
struct NeedsUnrolling : InputError {
  using InputError::InputError;
};

bool is_true(const Builder& b, ValueId condition) {
  return condition == ir::kNoValue ||
         (b.constant(condition) != nullptr && b.constant(condition)->get(0) != 0);
}

void check_is_tensor(const Builder& b, ValueId value) {
  if (b.sequences.count(value) > 0)
    throw NeedsUnrolling("a sequence's length must be known while compiling");
}

// The value with the sizes that it must have on every trip.
ValueId held_to(Builder& b, ValueId value, const Shape& wanted) {
  const Shape own = b.shape(value);
  const auto may_agree = [](const Dim& size, const Dim& other) {
    return (size - other).constant().value_or(0) == 0;
  };
  if (!std::equal(own.begin(), own.end(), wanted.begin(), wanted.end(), may_agree)) {
    throw NeedsUnrolling(
        fmt::format("a tensor changes from {} to {} between trips, whose number is not fixed",
                    b.text(wanted), b.text(own)));
  }
  for (std::size_t axis = 0; axis < own.size(); ++axis)
    b.require_equal(own[axis], wanted[axis], fmt::format("on one trip, the size of axis {}", axis));
  return b.map(wanted, b.graph.element(value));
}

ValueId add_stack(Builder& b, int counter, const Dim& trips, ValueId part) {
  Shape shape = b.shape(part);
  shape.insert(shape.begin(), trips);
  return b.append(Passage{Passage::Kind::Stack, counter, part}, b.type(part), shape);
}

// A part's sizes are those of the first trip.
ValueId steady_part(Builder& b, int counter, ValueId part) {
  Shape shape = b.shape(part);
  for (Dim& size : shape) {
    size = size.with({{counter, 0}});
    if (b.graph.mark_of(size) > b.graph.late.at(counter).mark)
      throw InputError("it stacks a tensor whose size depends on the data of each trip");
  }
  return held_to(b, part, shape);
}

Repeated looped(Builder& b, const Dim& trips, const Results& first, const LoopBody& body) {
  const auto counter = static_cast<int>(b.graph.typical.size());
  Results carried;
  for (const ValueId value : first) {
    check_is_tensor(b, value);
    carried.push_back(
        b.append(Passage{Passage::Kind::Carry, counter, value}, b.type(value), b.shape(value)));
  }
  const Dim done = b.begin_loop(trips);
  Trip trip = body(done, carried);
  const bool may_stop = !is_true(b, trip.goes_on);
  for (std::size_t i = 0; i < first.size(); ++i) {
    check_is_tensor(b, trip.next[i]);
    if (b.type(trip.next[i]) != b.type(first[i]))
      throw InputError("a tensor changes its type between trips");
    trip.next[i] = held_to(b, trip.next[i], b.shape(first[i]));
  }
  for (ValueId& part : trip.parts) part = steady_part(b, counter, part);
  const ValueId goes_on =
      may_stop ? b.map({1}, cast(DType::S32, b.graph.element(b.reshape(trip.goes_on, {}))))
               : ir::kNoValue;

  Repeated result;
  for (std::size_t i = 0; i < first.size(); ++i)
    result.last.push_back(b.append(Passage{Passage::Kind::Last, counter, trip.next[i], carried[i]},
                                   b.type(first[i]), b.shape(first[i])));
  for (const ValueId part : may_stop ? Results() : trip.parts)
    result.stacks.push_back(add_stack(b, counter, trips, part));
  b.end_loop(goes_on);
  if (!may_stop || trip.parts.empty()) return result;
  // Stacks need their length beforehand, so that loop has only counted the trips.
  return looped(b, done, first, [&](const Dim& number, const Results& given) {
    Trip again = body(number, given);
    again.goes_on = ir::kNoValue;
    return again;
  });
}

Repeated unrolled(Builder& b, std::int64_t trips, const Results& first, const LoopBody& body) {
  Repeated result{first, {}};
  std::vector<Results> parts;
  for (std::int64_t done = 0; done < trips; ++done) {
    if (done == kMostUnrolledTrips)
      throw InputError(
          fmt::format("it must be unrolled, and has more than the limit of {} trips for that",
                      kMostUnrolledTrips));
    const Trip trip = body(done, result.last);
    result.last = trip.next;
    parts.resize(trip.parts.size());
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(trip.parts[i]);
    if (is_true(b, trip.goes_on) || done + 1 == trips) continue;
    if (b.constant(trip.goes_on) == nullptr)
      throw InputError("it must be unrolled, but the data decides when it ends");
    break;
  }
  for (const Results& each : parts) result.stacks.push_back(stacked(b, each));
  return result;
}

// What a branch gives, with a first axis that is as long as it has trips.
struct Branch {
  Dim trips;
  Results stacks{};
  std::string fault{};  // why no sizes suit it
};

Branch try_branch(Builder& b, const Dim& trips, const std::function<Results()>& lower) {
  Branch branch{trips};
  const Builder before = b;
  for (const bool prefers_lower_rank : {before.prefers_lower_rank, true}) {
    try {
      b.prefers_lower_rank = prefers_lower_rank;
      const int counter = b.begin_loop(trips).as_symbol().value();
      for (const ValueId value : lower()) {
        check_is_tensor(b, value);
        branch.stacks.push_back(add_stack(b, counter, trips, value));
      }
      b.end_loop();
      b.prefers_lower_rank = before.prefers_lower_rank;
      return {trips, branch.stacks};
    } catch (const SizeFault& fault) {
      b = before;
      if (branch.fault.empty()) branch.fault = fault.what();
    }
  }
  return branch;
}

// Just one of the two has an element along its first axis.
ValueId merged(Builder& b, const std::array<Branch, 2>& branches, std::size_t output) {
  const ValueId yes = branches[0].stacks[output], no = branches[1].stacks[output];
  if (b.type(yes) != b.type(no)) throw InputError("its branches give different types");
  const Shape first = b.shape(yes), second = b.shape(no);
  if (std::equal(first.begin() + 1, first.end(), second.begin() + 1))
    return row_of(b, concatenated(b, {yes, no}, 0), 0, 0);
  Shape shape;
  for (std::size_t axis = 1; axis < first.size(); ++axis)
    shape.push_back(first[axis] == second[axis]
                        ? first[axis]
                        : first[0] * first[axis] + second[0] * second[axis]);
  const Results flat = {b.reshape(yes, {ir::element_count(first)}),
                        b.reshape(no, {ir::element_count(second)})};
  return b.reshape(concatenated(b, flat, 0), shape);
}

std::vector<int> ranks_of(const Builder& b, const Results& values) {
  std::vector<int> ranks;
  for (const ValueId value : values) ranks.push_back(b.rank(value));
  return ranks;
}

}  // namespace

Repeated repeat(Builder& b, const Dim& trips, const Results& first, const LoopBody& body) {
  const std::int64_t fixed = trips.constant().value_or(0);
  if (fixed == 1 || (fixed > 0 && b.is_for_stream)) return unrolled(b, fixed, first, body);
  const Builder before = b;
  try {
    return looped(b, trips, first, body);
  } catch (const NeedsUnrolling& cause) {
    if (fixed == 0) throw InputError(cause.what());
    b = before;
    return unrolled(b, fixed, first, body);
  }
}

Results choose(Builder& b, ir::Formula condition, const std::function<Results(bool)>& branch) {
  const std::optional<SizeValues> known = b.known(b.map({}, condition));
  std::array<Dim, 2> trips;
  if (known) {
    trips = {b.as_size(known->front()), 1 - b.as_size(known->front())};
    if (trips[0].constant()) return branch(trips[0] != 0);
  } else {
    // With a symbol for each, the sizes before the run are enough for either.
    const Shape read =
        b.read(b.map({2}, cast(DType::S32, equal(condition, less(ir::index(0), 1)))), {1, 1}, 1);
    trips = {read[0], read[1]};
  }
  const Builder before = b;
  std::array<Branch, 2> branches;
  for (const int i : {0, 1})
    branches[i] = try_branch(b, min(trips[i], 1), [&] { return branch(i == 0); });
  const auto only = [&](int taken, const std::string& cause) {
    b = before;
    b.require_equal(trips[taken], 1,
                    fmt::format("whether it takes its {} branch, since {},",
                                taken == 0 ? "first" : "second", cause));
    return branch(taken == 0);
  };
  for (const int i : {1, 0}) {
    if (!branches[i].fault.empty())
      return only(1 - i, fmt::format("the sizes do not suit the other ({})", branches[i].fault));
  }
  const std::vector<int> first = ranks_of(b, branches[0].stacks),
                         second = ranks_of(b, branches[1].stacks);
  if (first.size() != second.size() || (first != second && !known))
    throw InputError("its branches give different numbers of tensors or of axes");
  if (first != second) {
    const bool takes_first =
        b.prefers_lower_rank ? first < second : trips[0].at(b.graph.typical) != 0;
    return only(takes_first ? 0 : 1, "the other gives another number of axes");
  }
  Results results;
  for (std::size_t i = 0; i < first.size(); ++i) results.push_back(merged(b, branches, i));
  return results;
}

ValueId row_of(Builder& b, ValueId value, int axis, const Dim& place) {
  Shape shape = b.shape(value);
  shape.erase(shape.begin() + axis);
  ir::Formulas position = ir::indices(static_cast<int>(shape.size()));
  position.insert(position.begin() + axis, ir::size(place));
  return b.map(shape, b.graph.element(value, position));
}

ValueId reversed(Builder& b, ValueId value, int axis) {
  ir::Formulas position = ir::indices(b.rank(value));
  position[axis] = ir::size(b.shape(value)[axis] - 1) - position[axis];
  return b.map(b.shape(value), b.graph.element(value, position));
}

ValueId stacked(Builder& b, const Results& parts) {
  // A stream's step reads only a few tensors.
  const std::size_t most = b.is_for_stream ? 8 : parts.size();
  Results rows;
  for (const ValueId part : parts) {
    Shape shape = b.shape(part);
    shape.insert(shape.begin(), 1);
    rows.push_back(b.reshape(part, shape));
  }
  while (rows.size() > most) {
    Results joined;
    for (std::size_t i = 0; i < rows.size(); i += most)
      joined.push_back(
          concatenated(b, {&rows[i], rows.data() + std::min(i + most, rows.size())}, 0));
    rows = joined;
  }
  return concatenated(b, rows, 0);
}

ValueId with_axis_at(Builder& b, ValueId value, int from, int to) {
  std::vector<int> order = axis_range(0, b.rank(value));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return b.transpose(value, order);
}

}  // namespace convc
