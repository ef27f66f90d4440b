// RNN, GRU and LSTM. The products with the input are one layer before the loop, and each trip adds
// that with the state.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "frontends/operators/convolutions.h"
#include "frontends/operators/loops.h"
#include "frontends/operators/quantized_values.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

enum CellInput : std::uint8_t {
  kSignal,
  kInputWeights,
  kStateWeights,
  kBiases,
  kLengths,
  kFirstHidden,
  kFirstCell,
  kPeepholes,
  kInputScales,
  kStateScales = 10
};

struct CellActivation {
  std::string name;
  std::vector<float> parameters;  // alpha and beta, as far as it has them
};

// For each direction in turn. Only activations that have an alpha or a beta take one from those
// lists.
std::vector<CellActivation> cell_activations(const Operator& op,
                                             const std::vector<std::string>& usual,
                                             int directions) {
  static const std::map<std::string, CellActivation> known = {
      {"relu", {"Relu", {}}},
      {"tanh", {"Tanh", {}}},
      {"sigmoid", {"Sigmoid", {}}},
      {"affine", {"Affine", {1, 0}}},
      {"leakyrelu", {"LeakyRelu", {0.01F}}},
      {"thresholdedrelu", {"ThresholdedRelu", {1}}},
      {"scaledtanh", {"ScaledTanh", {1, 1}}},
      {"hardsigmoid", {"HardSigmoid", {0.2F, 0.5F}}},
      {"elu", {"Elu", {1}}},
      {"softsign", {"Softsign", {}}},
      {"softplus", {"Softplus", {}}}};
  auto names = op.node.get<std::vector<std::string>>("activations");
  for (int i = 0; i < directions && !op.has("activations"); ++i)
    names.insert(names.end(), usual.begin(), usual.end());
  if (names.size() < usual.size() * directions)
    throw InputError(fmt::format("it needs {} activations", usual.size() * directions));
  std::vector lists = {op.node.get<std::vector<float>>("activation_alpha"),
                       op.node.get<std::vector<float>>("activation_beta")};
  std::vector<CellActivation> all;
  for (std::string& name : names) {
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (known.count(name) == 0)
      throw InputError(fmt::format("it has the unknown activation {:?}", name));
    std::vector<float>& parameters = all.emplace_back(known.at(name)).parameters;
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      if (lists[i].empty()) continue;
      parameters[i] = lists[i].front();
      lists[i].erase(lists[i].begin());
    }
  }
  return all;
}

// One direction of a node. Its states are [batch, hidden], and so is each gate.
class Cell {
 public:
  Cell(const Operator& op, int gates, int direction, std::vector<CellActivation> activations)
      : op_(op),
        b_(op.builder),
        gates_(gates),
        direction_(direction),
        activations_(std::move(activations)),
        is_quantized_(!op.node.domain.empty()),
        is_batch_first_(op.integer("layout", 0) != 0),
        signal_(is_batch_first_ ? with_axis_at(b_, op.input(kSignal), 1, 0) : op.input(kSignal)),
        hidden_(op.shape(kStateWeights)[is_quantized_ ? 1 : 2]),
        state_{b_.shape(signal_)[1], hidden_} {
    if (op.has("hidden_size"))
      b_.require_equal(hidden_, op.integer("hidden_size"), "the size of its state in its weights");
  }

  // All hidden states as [steps, batch, hidden], and then the last of each state.
  Results lower(bool runs_backwards) {
    const Dim steps = b_.shape(signal_)[0];
    const ValueId inputs = input_products();
    state_weights_ = weights(kStateWeights, kStateScales);
    Results first = {first_state(kFirstHidden)};
    if (gates_ == 4) first.push_back(first_state(kFirstCell));
    const Formula length = op_.has_input(kLengths)
                               ? checked_length(op_, kLengths, state_[0], steps, index(0))
                               : Formula();
    const Repeated all = repeat(b_, steps, first, [&](const Dim& trip, const Results& held) {
      const Dim time = runs_backwards ? steps - 1 - trip : trip;
      const ValueId own = row_of(b_, inputs, 0, time);
      Results next = gates_ == 4   ? lstm_step(own, held)
                     : gates_ == 3 ? gru_step(own, held[0])
                                   : rnn_step(own, held[0]);
      ValueId shown = next[0];
      if (length.defined()) {
        const Formula is_real = less(size(time), length);
        shown = b_.map(state_, select(is_real, at(shown), 0));
        for (std::size_t i = 0; i < next.size(); ++i)
          next[i] = b_.map(state_, select(is_real, at(next[i]), at(held[i])));
      }
      return Trip{next, op_.wants_output(0) ? Results{shown} : Results()};
    });
    Results results = {all.stacks.empty() ? kNoValue
                       : runs_backwards   ? reversed(b_, all.stacks[0], 0)
                                          : all.stacks[0]};
    // As in ONNX Runtime, an empty sequence ends in zeros.
    for (const ValueId last : all.last)
      results.push_back(
          length.defined() ? b_.map(state_, select(less(size(0), length), at(last), 0)) : last);
    return results;
  }

 private:
  [[nodiscard]] Formula at(ValueId value) const { return b_.graph.element(value); }
  [[nodiscard]] Formula gate(ValueId sums, int number) const {
    return b_.graph.element(sums, {index(0), index(1) + size(hidden_ * number)});
  }

  // A row of hidden * gates for each input.
  ValueId weights(CellInput input, CellInput scales) {
    ValueId all = op_.input(input);
    if (is_quantized_) {
      const auto own = [&](std::size_t list) { return row_of(b_, op_.input(list), 0, direction_); };
      all = dequantize(b_, row_of(b_, all, 0, direction_), {own(scales), own(scales + 1), 1});
    } else {
      all = b_.transpose(row_of(b_, all, 0, direction_), {1, 0});
    }
    b_.require_equal(b_.shape(all)[1], hidden_ * gates_, "the number of its weights' rows");
    return all;
  }

  ValueId product(ValueId rows, ValueId matrix) {
    if (is_quantized_)
      rows = op_.as("DequantizeLinear", op_.as("DynamicQuantizeLinear", {rows}))[0];
    return multiply(b_, rows, matrix);
  }

  // Of the input's products for 0, and of the state's for 1.
  Formula bias(int side, Formula column) {
    if (!op_.has_input(kBiases)) return constant(b_.type(signal_), 0);
    const ValueId own =
        b_.reshape(row_of(b_, op_.input(kBiases), 0, direction_), {2, hidden_ * gates_});
    return b_.graph.element(row_of(b_, own, 0, side), {column});
  }

  [[nodiscard]] bool resets_late() const { return op_.integer("linear_before_reset", 0) != 0; }

  ValueId input_products() {
    const ValueId sums = product(signal_, weights(kInputWeights, kInputScales));
    const Formula of_state = resets_late() ? constant(b_.type(signal_), 0) : bias(1, index(0));
    const ValueId biases = b_.map({hidden_ * gates_}, bias(0, index(0)) + of_state);
    return b_.map(b_.shape(sums), at(sums) + b_.graph.element(biases, {index(2)}));
  }

  ValueId first_state(CellInput input) {
    if (!op_.has_input(input)) return b_.map(state_, constant(b_.type(signal_), 0));
    const ValueId own = row_of(b_, op_.input(input), is_batch_first_ ? 1 : 0, direction_);
    for (const int axis : {0, 1})
      b_.require_equal(b_.shape(own)[axis], state_[axis], "a size of its first state");
    return b_.map(state_, at(own));
  }

  Formula activated(int number, Formula x, bool clips = true) {
    if (clips && op_.has("clip")) x = clamp(x, -op_.real("clip", 0), op_.real("clip", 0));
    const auto& [name, parameters] = activations_[number];
    if (name == "Affine") return x * parameters[0] + parameters[1];
    if (name == "ScaledTanh") return of(Operation::Tanh, x * parameters[1]) * parameters[0];
    Attributes attributes;
    for (const float parameter : parameters)
      attributes.emplace_back(attributes.empty() ? "alpha" : "beta", parameter);
    return at(op_.as(name, {b_.map(state_, x)}, attributes)[0]);
  }

  ValueId gate_sums(ValueId inputs, ValueId hidden) {
    return b_.map(b_.shape(inputs), at(product(hidden, state_weights_)) + at(inputs));
  }

  Results rnn_step(ValueId inputs, ValueId hidden) {
    return {b_.map(state_, activated(0, at(gate_sums(inputs, hidden))))};
  }

  // The gates are those of the update, the reset and the candidate.
  Results gru_step(ValueId inputs, ValueId hidden) {
    const auto columns = [&](int first, int count) {
      return b_.map({hidden_, hidden_ * count}, gate(state_weights_, first));
    };
    ValueId sums = product(hidden, columns(0, resets_late() ? 3 : 2));
    if (resets_late()) sums = b_.map(b_.shape(sums), at(sums) + bias(1, index(1)));
    const Formula update = activated(0, gate(sums, 0) + gate(inputs, 0)),
                  reset = activated(0, gate(sums, 1) + gate(inputs, 1));
    const Formula remembered = resets_late()
                                   ? reset * gate(sums, 2)
                                   : at(product(b_.map(state_, reset * at(hidden)), columns(2, 1)));
    const Formula candidate = activated(1, remembered + gate(inputs, 2));
    return {b_.map(state_, (constant(update->type, 1) - update) * candidate + update * at(hidden))};
  }

  // The gates are those of the input, the output, forgetting and the candidate.
  Results lstm_step(ValueId inputs, const Results& held) {
    const ValueId sums = gate_sums(inputs, held[0]);
    const auto peeping = [&](int number, ValueId cell) {
      if (!op_.has_input(kPeepholes)) return activated(0, gate(sums, number));
      const ValueId holes =
          b_.reshape(row_of(b_, op_.input(kPeepholes), 0, direction_), {1, hidden_ * 3});
      return activated(0, gate(sums, number) + gate(holes, number) * at(cell));
    };
    const Formula taken = peeping(0, held[1]);
    const Formula kept = op_.integer("input_forget", 0) != 0 ? constant(taken->type, 1) - taken
                                                             : peeping(2, held[1]);
    const Formula candidate = activated(1, gate(sums, 3));
    const ValueId cell = b_.map(state_, kept * at(held[1]) + taken * candidate);
    const Formula shown = peeping(1, cell);
    return {b_.map(state_, shown * activated(2, at(cell), false)), cell};
  }

  const Operator& op_;
  Builder& b_;
  int gates_, direction_;
  std::vector<CellActivation> activations_;
  bool is_quantized_, is_batch_first_;
  ValueId signal_;
  Dim hidden_;
  Shape state_;
  ValueId state_weights_ = kNoValue;
};

OperatorLowering recurrent(int gates, const std::vector<std::string>& usual) {
  return [=](const Operator& op) {
    Builder& b = op.builder;
    const std::string way = op.word("direction", {"forward", "reverse", "bidirectional"});
    const int directions = way == "bidirectional" ? 2 : 1;
    const bool is_batch_first = op.integer("layout", 0) != 0;
    op.check_rank(kSignal, 3);
    if (!(op.real("clip", 1) > 0)) throw InputError("its clip must be positive");
    for (std::size_t input = kInputWeights; input < op.inputs.size(); ++input) {
      if (!op.has_input(input) || input == kLengths) continue;
      const bool is_state = input == kFirstHidden || input == kFirstCell;
      op.check_rank(input, input >= kInputScales ? 1 : is_state || input < kBiases ? 3 : 2, 2);
      b.require_equal(op.shape(input)[is_state && is_batch_first ? 1 : 0], directions,
                      fmt::format("the number of directions in its input number {}", input + 1));
    }
    const std::vector<CellActivation> activations = cell_activations(op, usual, directions);
    std::vector<Results> outputs(gates == 4 ? 3 : 2);
    for (int direction = 0; direction < directions; ++direction) {
      const auto own = activations.begin() + static_cast<std::ptrdiff_t>(direction * usual.size());
      const Results results = Cell(op, gates, direction, {own, activations.end()})
                                  .lower(way == "reverse" || direction == 1);
      for (std::size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(results[i]);
    }
    Results results = {kNoValue};
    if (op.wants_output(0))
      results[0] = b.transpose(stacked(b, outputs[0]),
                               is_batch_first ? std::vector{2, 1, 0, 3} : std::vector{1, 0, 2, 3});
    for (std::size_t i = 1; i < outputs.size(); ++i)
      results.push_back(with_axis_at(b, stacked(b, outputs[i]), 0, is_batch_first ? 1 : 0));
    return results;
  };
}

}  // namespace

Operators recurrent_operators() {
  return {{"GRU", recurrent(3, {"Sigmoid", "Tanh"})},
          {"LSTM", recurrent(4, {"Sigmoid", "Tanh", "Tanh"})},
          {"RNN", recurrent(1, {"Tanh"})},
          {"com.microsoft.DynamicQuantizeLSTM", recurrent(4, {"Sigmoid", "Tanh", "Tanh"})}};
}

}  // namespace convc
