// If, Loop and Scan, whose subgraphs are lowered in their place.
#include <climits>

#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Results branch(const Operator& op) {
  return choose(op.builder, cast(DType::Bool, op.scalar(0)),
                [&](bool holds) { return op.call(holds ? "then_branch" : "else_branch", {}); });
}

// The first `carried` of a body's results go to its next trip.
Trip as_trip(const Results& results, std::size_t first, std::size_t carried) {
  if (results.size() < first + carried) throw InputError("its body has too few outputs");
  const auto parts = results.begin() + static_cast<std::ptrdiff_t>(first + carried);
  return {{results.begin() + static_cast<std::ptrdiff_t>(first), parts}, {parts, results.end()}};
}

Results last_and_stacks(Repeated all) {
  all.last.insert(all.last.end(), all.stacks.begin(), all.stacks.end());
  return all.last;
}

// As in ONNX Runtime, the body's condition counts even if the node has none.
Results loop(const Operator& op) {
  Builder& b = op.builder;
  Dim trips =
      op.has_input(0) ? b.as_count(min(cast(DType::S64, op.scalar(0)), INT_MAX - 1)) : INT_MAX - 1;
  if (op.has_input(1))
    trips = trips * b.as_count(cast(DType::S32, cast(DType::Bool, op.scalar(1))), 1);
  Results first;
  for (std::size_t i = 2; i < op.inputs.size(); ++i) first.push_back(op.input(i));
  const std::vector<DeclaredTensor>& declared = op.required<Subgraph>("body")->inputs;
  const auto shape_of = [&](std::size_t input) {
    return Shape(
        input < declared.size() && declared[input].sizes ? declared[input].sizes->size() : 0, 1);
  };
  return last_and_stacks(repeat(b, trips, first, [&](const Dim& number, const Results& carried) {
    Results inputs = {b.size_list(shape_of(0), DType::S64, {number}),
                      b.map(shape_of(1), constant(DType::Bool, 1))};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    const Results results = op.call("body", inputs);
    Trip trip = as_trip(results, 1, carried.size());
    trip.goes_on = results[0];
    return trip;
  }));
}

// `inputs` are the first states, and then the tensors to scan.
Results scan_once(const Operator& op, const Results& inputs, std::size_t states) {
  Builder& b = op.builder;
  const auto listed = [&](const std::string& attribute, std::size_t i) {
    const std::vector<std::int64_t> list = op.integers(attribute);
    if (!list.empty() && i >= list.size()) throw InputError("its " + attribute + " is too short");
    return list.empty() ? 0 : list[i];
  };
  const auto axis_of = [&](std::size_t i) {
    return axis_within(listed("scan_input_axes", i - states), b.rank(inputs[i]));
  };
  const Dim steps = b.shape(inputs[states])[axis_of(states)];
  for (std::size_t i = states; i < inputs.size(); ++i)
    b.require_equal(b.shape(inputs[i])[axis_of(i)], steps, "the length of a tensor that it scans");
  const Results first(inputs.begin(), inputs.begin() + static_cast<std::ptrdiff_t>(states));
  Repeated all = repeat(b, steps, first, [&](const Dim& trip, Results given) {
    for (std::size_t i = states; i < inputs.size(); ++i) {
      const bool reverses =
          listed(op.opset < 9 ? "directions" : "scan_input_directions", i - states) != 0;
      given.push_back(row_of(b, inputs[i], axis_of(i), reverses ? steps - 1 - trip : trip));
    }
    return as_trip(op.call("body", given), 0, states);
  });
  for (std::size_t i = 0; i < all.stacks.size(); ++i) {
    ValueId& stack = all.stacks[i];
    if (listed("scan_output_directions", i) != 0) stack = reversed(b, stack, 0);
    stack = with_axis_at(b, stack, 0, axis_within(listed("scan_output_axes", i), b.rank(stack)));
  }
  return last_and_stacks(all);
}

// In opset 8, every tensor has a batch axis first.
Results scan(const Operator& op) {
  Builder& b = op.builder;
  Results inputs;
  for (std::size_t i = op.opset < 9 ? 1 : 0; i < op.inputs.size(); ++i)
    inputs.push_back(op.input(i));
  const std::size_t scanned = checked_int(op.integer("num_scan_inputs"), 1, "num_scan_inputs");
  if (scanned > inputs.size()) throw InputError("its num_scan_inputs is more than its inputs");
  if (op.opset >= 9) return scan_once(op, inputs, inputs.size() - scanned);
  if (op.has_input(0))
    throw InputError("its sequence_lens is not supported; later opsets have none");
  const Dim items = b.shape(inputs[0]).at(axis_within(0, b.rank(inputs[0])));
  return repeat(b, items, {},
                [&](const Dim& item, const Results& /*carried*/) {
                  Results own;
                  for (const ValueId input : inputs) {
                    b.require_equal(b.shape(input)[axis_within(0, b.rank(input))], items,
                                    "the size of its batch");
                    own.push_back(row_of(b, input, 0, item));
                  }
                  return Trip{{}, scan_once(op, own, inputs.size() - scanned)};
                })
      .stacks;
}

}  // namespace

Operators control_operators() {
  return {{"If", branch}, {"Loop", loop}, {"Scan", scan}};
}

}  // namespace convc
