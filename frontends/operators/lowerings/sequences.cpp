// Sequences whose length is known while compiling, which are then only lists of tensors.
#include <fmt/format.h>

#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t kLongestSequence = 4096;

Results new_sequence(Builder& b, Results members) {
  const ValueId sequence = b.graph.add_value({"sequence", DType::U8, {0}});
  b.sequences[sequence] = std::move(members);
  return {sequence};
}

Results members_of(const Operator& op, std::size_t input = 0) {
  const auto found = op.builder.sequences.find(op.input(input));
  if (found == op.builder.sequences.end())
    throw InputError(fmt::format("its input {:?} is not a sequence", op.node.input(input)));
  return found->second;
}

// A position that may count from the end. Without one it is the last of `places`.
std::ptrdiff_t place_in(const Operator& op, std::size_t input, const Results& members,
                        std::size_t places) {
  const auto count = static_cast<double>(members.size());
  const double given =
      op.has_input(input) ? op.fixed_number(input) : static_cast<double>(places) - 1;
  if (given < -count || given >= static_cast<double>(places) || places == 0)
    throw SizeFault(fmt::format("it names place {} in a sequence of {}", given, count));
  return static_cast<std::ptrdiff_t>(given < 0 ? given + count : given);
}

Results member_at(const Operator& op) {
  const Results members = members_of(op);
  if (op.scalar(1).is(Operation::Constant) || members.empty())
    return {members[place_in(op, 1, members, members.size())]};
  return op.as("Gather", {stacked(op.builder, members), op.builder.reshape(op.input(1), {})});
}

Results with_member(const Operator& op) {
  Results members = members_of(op);
  members.insert(members.begin() + place_in(op, 2, members, members.size() + 1), op.input(1));
  return new_sequence(op.builder, members);
}

Results without_member(const Operator& op) {
  Results members = members_of(op);
  members.erase(members.begin() + place_in(op, 1, members, members.size()));
  return new_sequence(op.builder, members);
}

Results split_to_sequence(const Operator& op) {
  Builder& b = op.builder;
  const int axis = axis_within(op.integer("axis", 0), op.rank(0));
  const Dim whole = op.shape(0)[axis];
  Shape lengths = op.sizes("split", 1).value_or(Shape{1});
  if (!op.has_input(1) || op.rank(1) == 0) {
    b.require_positive(lengths[0], "the length of its parts");
    const std::int64_t count = divide_up(whole, lengths[0]).constant().value_or(-1);
    if (count < 0 || count > kLongestSequence)
      throw InputError(fmt::format(
          "a sequence's length must be known while compiling, and at most {}", kLongestSequence));
    lengths.resize(count, Dim(lengths[0]));
    if (count > 0) lengths.back() = whole - lengths[0] * (count - 1);
  }
  Results members = split_into(b, op.input(0), axis, lengths);
  if (!op.has_input(1) && op.integer("keepdims", 1) == 0) {
    for (ValueId& member : members) member = row_of(b, member, axis, 0);
  }
  return new_sequence(b, members);
}

Results concat_from_sequence(const Operator& op) {
  Builder& b = op.builder;
  const Results members = members_of(op);
  if (members.empty()) throw SizeFault("its sequence is empty");
  const int rank = b.rank(members[0]);
  if (op.integer("new_axis", 0) == 0)
    return {concatenated(b, members, axis_within(op.integer("axis"), rank))};
  return {with_axis_at(b, stacked(b, members), 0, axis_within(op.integer("axis"), rank + 1))};
}

Results map_sequence(const Operator& op) {
  std::vector<Results> lists(op.output_count());
  for (std::size_t i = 0; i < members_of(op).size(); ++i) {
    Results inputs;
    for (std::size_t input = 0; input < op.inputs.size(); ++input) {
      const bool is_list = op.builder.sequences.count(op.input(input)) > 0;
      if (is_list && members_of(op, input).size() != members_of(op).size())
        throw SizeFault("its sequences differ in length");
      inputs.push_back(is_list ? members_of(op, input)[i] : op.input(input));
    }
    const Results results = op.call("body", inputs);
    if (results.size() < lists.size()) throw InputError("its body has too few outputs");
    for (std::size_t k = 0; k < lists.size(); ++k) lists[k].push_back(results[k]);
  }
  Results sequences;
  for (const Results& list : lists) sequences.push_back(new_sequence(op.builder, list)[0]);
  return sequences;
}

Results construct_sequence(const Operator& op) {
  Results members;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) members.push_back(op.input(i));
  return new_sequence(op.builder, members);
}

}  // namespace

Operators sequence_operators() {
  return {{"ConcatFromSequence", concat_from_sequence},
          {"SequenceAt", member_at},
          {"SequenceConstruct", construct_sequence},
          {"SequenceEmpty", construct_sequence},
          {"SequenceErase", without_member},
          {"SequenceInsert", with_member},
          {"SequenceLength",
           [](const Operator& op) {
             return Results{
                 op.builder.size_list({}, DType::S64, {static_cast<int>(members_of(op).size())})};
           }},
          {"SequenceMap", map_sequence},
          {"SplitToSequence", split_to_sequence}};
}

}  // namespace convc
