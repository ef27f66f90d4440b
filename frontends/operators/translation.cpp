#include "frontends/operators/translation.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontends/operators/operator.h"
#include "frontends/operators/signatures.h"

namespace convc {
namespace {

constexpr int kMostRetries = 64;
constexpr std::int64_t kLargestGuess = 4096;
// The spec's default for a height or width that is given at run time.
constexpr std::int64_t kTypicalSize = 256;

// Whether the model has the floats that this node gives as F16. Its inputs are translated already.
bool gives_halves(const SourceNode& node, const Translation& translation) {
  if (node.op == "Cast") return ElementType{node.integer("to", 0)} == ElementType::F16;
  if (node.op == "CastLike") return translation.halves.count(node.input(1)) > 0;
  if (const std::int64_t type = node.integer("output_dtype", 0); type != 0)
    return ElementType{type} == ElementType::F16;
  if (const auto* value = std::get_if<StoredTensor>(node.find("value")))
    return value->type == ElementType::F16;
  for (const std::string& input : node.inputs) {
    if (const auto value = translation.find(input);
        value && is_floating(translation.builder.type(*value)))
      return translation.halves.count(input) > 0;
  }
  return false;
}

// Of the operators that have no lowering, those whose result has the type and sizes of input 0.
bool keeps_type_and_sizes(const SourceNode& node) {
  static const std::set<std::string> operators = {"Acos",
                                                  "Acosh",
                                                  "Asin",
                                                  "Asinh",
                                                  "Atan",
                                                  "Atanh",
                                                  "Cosh",
                                                  "CumSum",
                                                  "MeanVarianceNormalization",
                                                  "RandomNormalLike",
                                                  "RandomUniformLike",
                                                  "ReverseSequence",
                                                  "ScatterElements",
                                                  "ScatterND",
                                                  "Shrink",
                                                  "Sinh",
                                                  "Softsign",
                                                  "Tan",
                                                  "ThresholdedRelu",
                                                  "Trilu"};
  return operators.count(node.full_op()) > 0 && node.find("dtype") == nullptr;
}

// Translates again whenever a node shows that a size of an input must be another.
class Translator {
 public:
  Translator(const SourceModel& model, const ModelPart& part, InputTypes inputs, bool is_tolerant,
             NodeHook after_node)
      : model_(model),
        part_(part),
        inputs_(std::move(inputs)),
        is_tolerant_(is_tolerant),
        after_node_(std::move(after_node)) {
    for (auto& [name, input] : inputs_) {
      // An empty example says nothing about the size to plan for.
      input.typical.resize(input.sizes.size());
      for (std::size_t axis = 0; axis < input.sizes.size(); ++axis) {
        if (input.typical[axis] <= 0) movable_.emplace(name, axis);
      }
    }
  }

  Translation run() {
    while (!attempt(true)) ++retries_;
    if (result_.builder.has_put_off() && !result_.is_over_limit) {
      while (!attempt(false)) ++retries_;
    }
    return std::move(result_);
  }

 private:
  bool attempt(bool rehearses) {
    result_ = {};
    result_.builder.rehearses = rehearses;
    result_.builder.is_tolerant = is_tolerant_;
    symbols_.clear();
    for (const std::string& name : part_.inputs) {
      if (inputs_.count(name) > 0) add_input(name, inputs_.at(name));
    }
    for (const SourceNode* node : part_.nodes) {
      try {
        lower(*node);
        if (after_node_) after_node_(result_, *node);
      } catch (const UnmetRequirement& unmet) {
        if (retries_ < kMostRetries && resize_inputs(unmet.requirement)) return false;
        result_.faults[node] = unmet.what();
      } catch (const FoldingLimit& limit) {
        result_.faults[node] = limit.what();
        result_.is_over_limit = true;
      } catch (const InputError& error) {
        result_.faults[node] = error.what();
      }
      if (is_tolerant_) add_unknown_outputs(*node);
    }
    for (const std::string& name : part_.outputs) {
      if (const auto value = find(name)) result_.builder.graph.outputs.push_back({name, *value});
    }
    return true;
  }

  void add_input(const std::string& name, const InputType& input) {
    ir::Graph& graph = result_.builder.graph;
    ir::Shape shape;
    for (const std::int64_t size : input.sizes) {
      const std::size_t axis = shape.size();
      shape.emplace_back(size);
      if (size != kRunTimeSize) continue;
      symbols_.emplace_back(name, axis);
      shape[axis] = result_.open_size(name, axis,
                                      axis < input.size_names.size() ? input.size_names[axis] : "",
                                      axis == 0 && input.sizes.size() > 1 ? 1 : kTypicalSize);
      if (axis < input.typical.size() && input.typical[axis] > 0)
        graph.typical[shape[axis].as_symbol().value()] = input.typical[axis];
    }
    graph.inputs.push_back(
        {name, result_.tensors[name] = graph.add_value({name, input.type, shape})});
    if (input.type != DType::F16) return;
    result_.halves.insert(name);
    const ir::ValueId wide = graph.add_value({name, DType::F32, shape});
    graph.nodes.push_back(
        {ir::Map{graph.element(std::exchange(result_.tensors[name], wide))}, wide, {name}});
  }

  // Fixes a symbol that can have only one value, or moves a guessed typical size to the nearest
  // that meets every requirement so far.
  bool resize_inputs(const ir::Requirement& unmet) {
    const ir::Graph& graph = result_.builder.graph;
    for (const auto& [a, b] :
         {std::pair{unmet.actual, unmet.wanted}, std::pair{unmet.wanted, unmet.actual}}) {
      if (unmet.kind != ir::Requirement::Kind::Equal || !a.as_symbol() ||
          b.constant().value_or(0) < 1)
        continue;
      const auto& [name, axis] = symbols_[*a.as_symbol()];
      inputs_[name].sizes[axis] = inputs_[name].typical[axis] = *b.constant();
      return true;
    }
    for (std::int64_t distance = 1; distance < kLargestGuess;
         distance = (distance > 0 ? 0 : 1) - distance) {
      for (std::size_t symbol = symbols_.size(); symbol-- > 0;) {
        const auto& [name, axis] = symbols_[symbol];
        ir::Symbols trial = graph.typical;
        trial[symbol] += distance;
        const auto holds = [&](const ir::Requirement& r) { return r.fault(trial).empty(); };
        if (movable_.count(symbols_[symbol]) == 0 || trial[symbol] < 1 || !holds(unmet) ||
            !std::all_of(graph.requirements.begin(), graph.requirements.end(), holds)) {
          continue;
        }
        inputs_[name].typical[axis] = trial[symbol];
        return true;
      }
    }
    return false;
  }

  std::optional<ir::ValueId> find(const std::string& tensor) {
    if (const auto value = result_.find(tensor)) return value;
    const auto stored = model_.stored.find(tensor);
    if (stored == model_.stored.end() || model_.producer(tensor) != nullptr) return std::nullopt;
    const ir::ValueId value = result_.builder.graph.add_constant(tensor, stored->second.read());
    result_.builder.stored_types[value] = stored->second.type;
    if (stored->second.type == ElementType::F16) result_.halves.insert(tensor);
    return result_.tensors[tensor] = value;
  }

  void add_unknown_outputs(const SourceNode& node) {
    const bool is_guessed =
        std::any_of(node.inputs.begin(), node.inputs.end(),
                    [&](const auto& in) { return result_.guessed.count(in) > 0; });
    for (const std::string& output : node.outputs) {
      if (output.empty()) continue;
      if (is_guessed || !result_.find(output)) result_.guessed.insert(output);
      if (result_.find(output)) continue;
      Builder& b = result_.builder;
      const std::string first = node.input(0);
      if (const auto like = result_.find(first);
          like && keeps_type_and_sizes(node) && result_.vague.count(first) == 0) {
        result_.tensors[output] = b.graph.add_value({output, b.type(*like), b.shape(*like)});
        if (result_.halves.count(first) > 0) result_.halves.insert(output);
      } else if (const auto declared = declared_type(model_, output)) {
        add_input(output, *declared);
      }
    }
  }

  // A convolution's weights give the rank of its other operands.
  void add_unknown_operands(const SourceNode& node) {
    const std::optional<ir::ValueId> weights = find(node.input(weights_index(node)));
    if (!weights) return;
    const auto stand_in = [&](const std::string& tensor, ElementType type, int rank) {
      if (tensor.empty() || find(tensor) || !find_dtype(type)) return;
      add_input(tensor, {dtype_of(type), std::vector<std::int64_t>(rank, kRunTimeSize)});
      result_.guessed.insert(tensor);
      result_.vague.insert(tensor);
    };
    // Input 2 of a QLinearConv is the input's zero point.
    const bool has_bytes = is_op(&node, "QLinearConv");
    const std::string& typed = node.inputs[has_bytes ? 2 : 1];
    if (!find(typed)) return;
    const ElementType type = result_.type_in_model(typed);
    stand_in(node.input(0), type, result_.builder.rank(*weights));
    stand_in(node.input(bias_index(node)), has_bytes ? ElementType::S32 : type, 1);
  }

  void lower(const SourceNode& node) {
    const auto lowering = all_operators().find(node.full_op());
    if (lowering == all_operators().end()) throw InputError("this operator is not supported");
    if (part_.on_cycles.count(&node) > 0)
      throw InputError("it is on a cycle, so it needs its own result");
    const int opset = node.domain.empty() ? node.version : kNewestOpset;
    if (opset < 1) throw InputError("the model names no opset for the standard operators");
    check_signature(node, opset);
    const bool must_be_layer = is_tolerant_ && is_convolution(node);
    if (must_be_layer) add_unknown_operands(node);
    Builder& builder = result_.builder;
    Operator op{builder, node, opset, {}, {}};
    bool is_ready = true;
    for (const std::string& tensor : node.inputs) {
      const std::optional<ir::ValueId> value = tensor.empty() ? ir::kNoValue : find(tensor);
      if (!value && model_.producer(tensor) == nullptr && !model_.is_open_input(tensor)) {
        throw InputError(fmt::format("its input {:?} is missing from the model", tensor));
      }
      is_ready = is_ready && value;
      op.inputs.push_back(value.value_or(ir::kNoValue));
      op.is_half.push_back(result_.halves.count(tensor) > 0);
    }
    if (!is_ready) return;
    // The layer of a constant would fold.
    if (must_be_layer && builder.constant(op.input(0)) != nullptr)
      op.inputs[0] = builder.graph.add_value({node.input(0), op.type(0), op.shape(0)});

    builder.begin_node(node.op, node.label());
    const auto first_new = static_cast<ir::ValueId>(builder.graph.values.size());
    const std::size_t first_primitive = builder.graph.nodes.size();
    const Results results = lowering->second(op);
    result_.primitives[&node] = {first_primitive, builder.graph.nodes.size()};
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& output = node.outputs[i];
      if (i >= results.size() && !output.empty() && !model_.readers(output).empty())
        throw InputError(fmt::format("its output number {} is not supported", i + 1));
      if (i >= results.size() || output.empty()) continue;
      if (results[i] >= first_new) builder.graph.values[results[i]].name = output;
      result_.tensors.emplace(output, results[i]);
      if (builder.type(results[i]) == DType::F32 && gives_halves(node, result_))
        result_.halves.insert(output);
    }
  }

  const SourceModel& model_;
  const ModelPart& part_;
  InputTypes inputs_;
  bool is_tolerant_;
  NodeHook after_node_;
  std::set<std::pair<std::string, std::size_t>> movable_;     // axes without a typical size
  std::vector<std::pair<std::string, std::size_t>> symbols_;  // the input and axis of each
  int retries_ = 0;
  Translation result_;
};

}  // namespace

bool sizes_fit(const std::vector<std::int64_t>& given, const std::vector<std::int64_t>& sizes) {
  return std::equal(given.begin(), given.end(), sizes.begin(), sizes.end(),
                    [](std::int64_t size, std::int64_t wanted) {
                      return wanted == kRunTimeSize ? size >= 0 : size == wanted;
                    });
}

std::optional<InputType> declared_type(const SourceModel& model, const std::string& tensor) {
  const auto found = model.declared.find(tensor);
  if (found == model.declared.end()) return std::nullopt;
  const DeclaredTensor& declared = found->second;
  if (!declared.sizes || declared.sizes->size() > ir::kMaxRank || !find_dtype(declared.type))
    return std::nullopt;
  InputType input{dtype_of(declared.type), *declared.sizes, {}, declared.size_names};
  std::replace(input.sizes.begin(), input.sizes.end(), std::int64_t{0}, kRunTimeSize);
  return input;
}

InputTypes declared_inputs(const SourceModel& model, const ModelPart& part) {
  InputTypes inputs;
  for (const std::string& name : part.inputs) {
    if (const auto input = declared_type(model, name)) inputs[name] = *input;
  }
  return inputs;
}

std::optional<ir::ValueId> Translation::find(const std::string& tensor) const {
  const auto found = tensors.find(tensor);
  return found == tensors.end() ? std::nullopt : std::optional(found->second);
}

ElementType Translation::type_in_model(const std::string& tensor) const {
  const std::optional<ir::ValueId> value = find(tensor);
  if (!value) return ElementType::Unknown;
  return halves.count(tensor) > 0 ? ElementType::F16 : element_type_of(builder.type(*value));
}

ir::Dim Translation::open_size(const std::string& tensor, std::size_t axis, const std::string& name,
                               std::int64_t typical) {
  ir::Graph& graph = builder.graph;
  ir::Dim symbol = ir::Dim::symbol(static_cast<int>(graph.typical.size()));
  if (builder.is_tolerant && !name.empty()) {
    const auto [known, is_new] = named_sizes.try_emplace({name, axis}, symbol);
    if (!is_new) return known->second;
  }
  graph.symbol_names.push_back(fmt::format("{}[{}]", tensor, axis));
  graph.typical.push_back(typical);
  return symbol;
}

Translation translate(const SourceModel& model, const ModelPart& part, InputTypes inputs) {
  return Translator(model, part, std::move(inputs), false, {}).run();
}

Translation translate_tolerantly(const SourceModel& model, const ModelPart& part, InputTypes inputs,
                                 const NodeHook& after_node) {
  return Translator(model, part, std::move(inputs), true, after_node).run();
}

}  // namespace convc
