#include "frontends/operators/translation.h"

#include <fmt/format.h>

#include <algorithm>

#include "frontends/operators/node_lowering.h"

namespace convc {
namespace {

constexpr int kMostRetries = 64;
constexpr std::int64_t kLargestGuess = 4096;
// The spec's default for a height or width that is given at run time.
constexpr std::int64_t kTypicalSize = 256;

// Of the operators that the picking of layers does not lower, those whose result has the type and
// sizes of input 0.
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
  Translator(const SourceModel& model, const ModelPart& part, InputTypes inputs, Builder fresh,
             NodeHook after_node)
      : model_(model),
        part_(part),
        inputs_(std::move(inputs)),
        fresh_(std::move(fresh)),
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
    result_.builder = fresh_;
    result_.builder.rehearses = rehearses;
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
      if (fresh_.is_tolerant) add_unknown_outputs(*node);
    }
    for (const ir::Requirement& wish : result_.builder.wishes) {
      if (retries_ < kMostRetries && move_typical_size(wish)) return false;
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
      symbols_[graph.typical.size()] = {name, axis};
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

  // Fixes a symbol that can have only one value, or else moves a typical size.
  bool resize_inputs(const ir::Requirement& unmet) {
    for (const auto& [a, b] :
         {std::pair{unmet.actual, unmet.wanted}, std::pair{unmet.wanted, unmet.actual}}) {
      if (unmet.kind != ir::Requirement::Kind::Equal || !a.as_symbol() ||
          b.constant().value_or(0) < 1)
        continue;
      const auto& [name, axis] = symbols_[*a.as_symbol()];
      inputs_[name].sizes[axis] = inputs_[name].typical[axis] = *b.constant();
      return true;
    }
    return move_typical_size(unmet);
  }

  // Moves a guessed one to the nearest that meets this, and every requirement that was met.
  bool move_typical_size(const ir::Requirement& unmet) {
    const ir::Graph& graph = result_.builder.graph;
    std::vector<ir::Requirement> wanted = {unmet};
    for (const ir::Requirement& r : graph.requirements) {
      if (r.fault(graph.typical).empty() && graph.mark_of(r.actual - r.wanted) == ir::kNoMark)
        wanted.push_back(r);
    }
    for (std::int64_t distance = 1; distance < kLargestGuess;
         distance = (distance > 0 ? 0 : 1) - distance) {
      for (auto entry = symbols_.rbegin(); entry != symbols_.rend(); ++entry) {
        const std::size_t symbol = entry->first;
        const auto& [name, axis] = entry->second;
        ir::Symbols trial = graph.typical;
        trial[symbol] += distance;
        const auto holds = [&](const ir::Requirement& r) { return r.fault(trial).empty(); };
        if (movable_.count(entry->second) == 0 || trial[symbol] < 1 ||
            !std::all_of(wanted.begin(), wanted.end(), holds))
          continue;
        inputs_[name].typical[axis] = trial[symbol];
        return true;
      }
    }
    return false;
  }

  std::optional<ir::ValueId> find(const std::string& tensor) {
    return find_tensor(model_, tensor, result_);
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
    check_node(node, fresh_.is_for_layers);
    if (part_.on_cycles.count(&node) > 0)
      throw InputError("it is on a cycle, so it needs its own result");
    if (fresh_.is_tolerant && is_convolution(node)) add_unknown_operands(node);
    const std::size_t first_primitive = result_.builder.graph.nodes.size();
    if (lower_node(model_, node, result_))
      result_.primitives[&node] = {first_primitive, result_.builder.graph.nodes.size()};
  }

  const SourceModel& model_;
  const ModelPart& part_;
  InputTypes inputs_;
  Builder fresh_;
  NodeHook after_node_;
  std::set<std::pair<std::string, std::size_t>> movable_;  // axes without a typical size
  std::map<std::size_t, std::pair<std::string, std::size_t>>
      symbols_;  // the input and axis of each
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
  const ir::Dim symbol = ir::Dim::symbol(static_cast<int>(graph.typical.size()));
  if (builder.is_tolerant && !name.empty()) {
    const auto [known, is_new] = named_sizes.try_emplace({name, axis}, symbol);
    if (!is_new) return known->second;
  }
  return graph.add_symbol(fmt::format("{}[{}]", tensor, axis), typical);
}

Translation translate(const SourceModel& model, const ModelPart& part, InputTypes inputs,
                      bool is_for_stream) {
  Builder builder;
  builder.is_for_stream = is_for_stream;
  return Translator(model, part, std::move(inputs), builder, {}).run();
}

Translation translate_tolerantly(const SourceModel& model, const ModelPart& part, InputTypes inputs,
                                 const NodeHook& after_node) {
  Builder builder;
  builder.is_tolerant = true;
  builder.is_for_layers = static_cast<bool>(after_node);
  return Translator(model, part, std::move(inputs), builder, after_node).run();
}

}  // namespace convc
