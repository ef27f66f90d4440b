#include "compiler/onnx/translation.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/onnx/half_precision.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/shapes.h"
#include "compiler/onnx/signatures.h"
#include "compiler/onnx/tensors.h"

namespace convc {
namespace {

constexpr int kMostRetries = 64;
constexpr std::int64_t kLargestGuess = 4096;

// Translates again whenever a node shows that a size of an input must be another.
class Translator {
 public:
  Translator(const FlatGraph& model, const FlatGraph::Part& part,
             std::map<std::string, InputType> inputs)
      : model_(model), part_(part), inputs_(std::move(inputs)) {
    for (auto& [name, input] : inputs_) {
      // An empty example says nothing about the size to plan for.
      input.typical.resize(input.sizes.size());
      for (std::size_t axis = 0; axis < input.sizes.size(); ++axis) {
        std::int64_t& typical = input.typical[axis];
        if (input.sizes[axis] != kRunTimeSize) typical = input.sizes[axis];
        if (input.sizes[axis] != kRunTimeSize || typical > 0) continue;
        guessed_.emplace(name, axis);
        typical = axis == 0 && input.sizes.size() > 1 ? 1 : kTypicalSize;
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
    symbols_.clear();
    for (const std::string& name : part_.inputs) {
      if (inputs_.count(name) > 0) add_input(name, inputs_.at(name));
    }
    for (const Node* node : part_.nodes) {
      try {
        lower(*node);
      } catch (const UnmetRequirement& unmet) {
        if (retries_ < kMostRetries && resize_inputs(unmet.requirement)) return false;
        result_.faults[node] = unmet.what();
      } catch (const FoldingLimit& limit) {
        result_.faults[node] = limit.what();
        result_.is_over_limit = true;
      } catch (const InputError& error) {
        result_.faults[node] = error.what();
      }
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
      shape.push_back(size == kRunTimeSize ? ir::Dim::symbol(static_cast<int>(symbols_.size()))
                                           : size);
      if (size != kRunTimeSize) continue;
      symbols_.emplace_back(name, axis);
      graph.symbol_names.push_back(fmt::format("{}[{}]", name, axis));
      graph.typical.push_back(input.typical[axis]);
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
    for (std::int64_t distance = 1;
         distance<kLargestGuess; distance = distance> 0 ? -distance : 1 - distance) {
      for (std::size_t symbol = symbols_.size(); symbol-- > 0;) {
        const auto& [name, axis] = symbols_[symbol];
        ir::Symbols trial = graph.typical;
        trial[symbol] += distance;
        const auto holds = [&](const ir::Requirement& r) { return r.fault(trial).empty(); };
        if (guessed_.count(symbols_[symbol]) == 0 || trial[symbol] < 1 || !holds(unmet) ||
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
    if (const auto found = result_.tensors.find(tensor); found != result_.tensors.end())
      return found->second;
    const onnx::TensorProto* stored = model_.file().stored(tensor);
    if (stored == nullptr || model_.producer(tensor) != nullptr) return std::nullopt;
    const ir::ValueId value = result_.builder.graph.add_constant(
        tensor, to_computed_array(*stored, model_.file().path()));
    result_.builder.stored_types[value] = stored->data_type();
    if (stored->data_type() == onnx::TensorProto::FLOAT16) result_.halves.insert(tensor);
    return result_.tensors[tensor] = value;
  }

  void lower(const Node& node) {
    const bool is_standard = is_op(&node, node.op_type());
    const auto lowering = all_operators().find(operator_name(node));
    if (lowering == all_operators().end()) throw InputError("this operator is not supported");
    if (part_.on_cycles.count(&node) > 0)
      throw InputError("it is on a cycle, so it needs its own result");
    const int opset = is_standard ? model_.opset_of(node) : kNewestOpset;
    if (opset < 1) throw InputError("the model names no opset for the standard operators");
    check_signature(node, opset);
    Builder& builder = result_.builder;
    Operator op{builder, node, opset, model_.file().path(), {}, {}};
    bool is_ready = true;
    for (const std::string& tensor : node.input()) {
      const std::optional<ir::ValueId> value = tensor.empty() ? ir::kNoValue : find(tensor);
      if (!value && model_.producer(tensor) == nullptr && !model_.file().is_open_input(tensor)) {
        throw InputError(fmt::format("its input {:?} is missing from the model", tensor));
      }
      is_ready = is_ready && value;
      op.inputs.push_back(value.value_or(ir::kNoValue));
      op.is_half.push_back(result_.halves.count(tensor) > 0);
    }
    if (!is_ready) return;

    builder.begin_node(node.op_type(), label_of(node));
    const auto first_new = static_cast<ir::ValueId>(builder.graph.values.size());
    const Results results = lowering->second(op);
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty() || i >= static_cast<int>(results.size())) continue;
      if (results[i] >= first_new) builder.graph.values[results[i]].name = node.output(i);
      result_.tensors.emplace(node.output(i), results[i]);
      if (builder.type(results[i]) == DType::F32 && gives_halves(node, result_))
        result_.halves.insert(node.output(i));
    }
    for (int i = static_cast<int>(results.size()); i < node.output_size(); ++i) {
      if (node.output(i).empty() || model_.file().consumers(node.output(i)).empty()) continue;
      throw InputError(fmt::format("its output number {} is not supported", i + 1));
    }
  }

  const FlatGraph& model_;
  const FlatGraph::Part& part_;
  std::map<std::string, InputType> inputs_;
  std::set<std::pair<std::string, std::size_t>> guessed_;     // inputs and axes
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

Translation translate(const FlatGraph& model, const FlatGraph::Part& part,
                      std::map<std::string, InputType> inputs) {
  return Translator(model, part, std::move(inputs)).run();
}

std::optional<InputType> declared_input(const Graph& file, const std::string& tensor) {
  for (const auto* list :
       {&file.proto().input(), &file.proto().value_info(), &file.proto().output()}) {
    for (const onnx::ValueInfoProto& info : *list) {
      if (info.name() != tensor) continue;
      if (!info.type().has_tensor_type()) throw InputError("it is not a tensor");
      const auto& type = info.type().tensor_type();
      InputType input{model_dtype(type.elem_type()), {}, {}};
      for (const auto& dim : type.shape().dim()) {
        input.sizes.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value()
                                                                          : kRunTimeSize);
      }
      if (type.has_shape()) return input;
    }
  }
  return std::nullopt;
}

Translation translate_leniently(const FlatGraph& model,
                                const std::map<std::string, std::vector<std::int64_t>>& typical) {
  Cut everything;
  for (const Node* node : model.nodes()) {
    if (!node->output(0).empty()) everything.to.push_back(node->output(0));
  }
  const FlatGraph::Part part = model.part(everything);
  std::map<std::string, InputType> inputs;
  for (const std::string& name : part.inputs) {
    try {
      const std::optional<InputType> input = declared_input(model.file(), name);
      if (input && input->sizes.size() <= ir::kMaxRank) inputs[name] = *input;
    } catch (const InputError&) {
      // What follows this input stays unknown.
    }
  }
  for (const auto& [name, sizes] : typical) {
    const auto input = name.empty() && inputs.size() == 1 ? inputs.begin() : inputs.find(name);
    if (input == inputs.end())
      throw InputError(fmt::format("--typical {:?}: the model has no such input", name));
    if (!sizes_fit(sizes, input->second.sizes)) {
      throw InputError(
          fmt::format("--typical {} does not fit the input's sizes {}, where -1 is any", sizes,
                      input->second.sizes));
    }
    input->second.typical = sizes;
  }
  return translate(model, part, inputs);
}

}  // namespace convc
