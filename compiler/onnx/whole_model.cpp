#include "compiler/onnx/whole_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/onnx/half_precision.h"
#include "compiler/onnx/model_inputs.h"
#include "compiler/onnx/signatures.h"
#include "compiler/onnx/tensors.h"
#include "core/graph/rewrites.h"

namespace convc {
namespace {

using Faults = std::map<const Node*, std::string>;

constexpr int kMostPartsTried = 16;

struct Stretch {
  Cut cut;
  int nodes = 0;
};

// The nodes with equally many faults on the longest way to them, as a cut each, largest first.
std::vector<Stretch> stretches_between(const FlatGraph& model, const FlatGraph::Part& part,
                                       const Faults& faults) {
  // Tensors that depend on an input. Others are constants, which every stretch computes itself.
  std::map<std::string, int> levels;
  for (const std::string& input : part.inputs) levels[input] = 0;
  std::map<const Node*, int> members;
  for (const Node* node : part.nodes) {
    int level = faults.count(node) > 0 ? 0 : -1;
    for (const std::string& tensor : tensors_read_by(*node)) {
      if (levels.count(tensor) > 0) level = std::max(level, levels[tensor]);
    }
    if (level < 0) continue;
    if (faults.count(node) == 0) members[node] = level;
    for (const std::string& tensor : node->output())
      levels.emplace(tensor, level + static_cast<int>(faults.count(node)));
  }
  const auto level_of = [&](const Node* node) {
    return members.count(node) > 0 ? members[node] : -1;
  };
  const auto add = [](std::vector<std::string>& names, const std::string& name) {
    if (std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  };
  std::map<int, Stretch> stretches;
  const auto cross = [&](const std::string& tensor, int reader) {
    const int writer = level_of(model.producer(tensor));
    if (levels.count(tensor) == 0 || writer == reader) return;
    if (writer >= 0) add(stretches[writer].cut.to, tensor);
    if (reader >= 0 && !model.file().is_open_input(tensor)) add(stretches[reader].cut.from, tensor);
  };
  for (const Node* node : part.nodes) {
    if (level_of(node) >= 0) ++stretches[level_of(node)].nodes;
    for (const std::string& tensor : tensors_read_by(*node)) cross(tensor, level_of(node));
  }
  for (const std::string& output : part.outputs) cross(output, -1);
  std::vector<Stretch> sorted;
  for (const auto& entry : stretches) sorted.push_back(entry.second);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Stretch& a, const Stretch& b) { return a.nodes > b.nodes; });
  return sorted;
}

// The user's flags, as far as they are about the inputs of this part.
WholeImportOptions options_for(const FlatGraph::Part& whole, const FlatGraph::Part& part,
                               WholeImportOptions options) {
  for (auto* flags : {&options.shapes, &options.typical, &options.examples}) {
    auto given = std::exchange(*flags, {});
    if (given.count("") > 0 && !whole.inputs.empty()) given[whole.inputs[0]] = given[""];
    for (const std::string& name : part.inputs) {
      if (given.count(name) > 0) (*flags)[name] = given[name];
    }
  }
  return options;
}

// Trying a part may show further faults, which are added.
std::optional<Stretch> largest_part(const FlatGraph& model, const FlatGraph::Part& whole,
                                    const WholeImportOptions& options, InnerTensors& inner,
                                    Faults& faults) {
  std::set<std::vector<std::string>> failed;
  for (int attempt = 0; attempt < kMostPartsTried; ++attempt) {
    const std::vector<Stretch> stretches = stretches_between(model, whole, faults);
    const auto next = std::find_if(stretches.begin(), stretches.end(), [&](const Stretch& stretch) {
      return !stretch.cut.to.empty() && failed.count(stretch.cut.to) == 0;
    });
    if (next == stretches.end()) break;
    failed.insert(next->cut.to);
    try {
      const FlatGraph::Part part = model.part(next->cut);
      const Faults found =
          translate(model, part, input_types(model, part, options_for(whole, part, options), inner))
              .faults;
      if (found.empty()) return *next;
      faults.insert(found.begin(), found.end());
    } catch (const InputError&) {
      // The part begins at a tensor whose rank is unknown.
    }
  }
  return std::nullopt;
}

[[noreturn]] void refuse(const FlatGraph& model, const FlatGraph::Part& part,
                         const WholeImportOptions& options, InnerTensors& inner,
                         const Translation& translation) {
  Faults faults = translation.faults;
  // The parts of such a model would take long to fold.
  const std::optional<Stretch> largest =
      translation.is_over_limit ? std::nullopt : largest_part(model, part, options, inner, faults);
  std::string message =
      fmt::format("{} node{} cannot be compiled:", faults.size(), faults.size() == 1 ? "" : "s");
  for (const Node* node : part.nodes) {
    if (faults.count(node) == 0) continue;
    const std::string escaped = fmt::format("{:?}", operator_name(*node));
    message += fmt::format("\n  {} node {:?}: {}", escaped.substr(1, escaped.size() - 2),
                           label_of(*node), faults[node]);
  }
  if (translation.is_over_limit) throw InputError(message);
  if (!largest)
    throw InputError(message + "\nNo part that --from and --to could choose was found to compile.");
  message += fmt::format("\nThe largest part that compiles has {} node{}:\n ", largest->nodes,
                         largest->nodes == 1 ? "" : "s");
  for (const std::string& name : model.part(largest->cut).inputs)
    message += " --from " + as_argument(name);
  for (const std::string& name : largest->cut.to) message += " --to " + as_argument(name);
  throw InputError(message);
}

ir::Graph import_graph(const Graph& file, const WholeImportOptions& options) {
  const FlatGraph model(file);
  const FlatGraph::Part part = model.part({options.from, options.to});
  InnerTensors inner(model);
  Translation translation = translate(model, part, input_types(model, part, options, inner));
  if (!translation.faults.empty()) refuse(model, part, options, inner, translation);
  if (part.outputs.empty()) throw InputError("the model has no outputs");
  for (const std::string& name : part.outputs) {
    if (translation.tensors.count(name) == 0)
      throw InputError(fmt::format("its output {:?} is missing: no node writes it", name));
  }
  for (const onnx::ValueInfoProto& output : file.proto().output()) {
    const int type = output.type().tensor_type().elem_type();
    const bool is_given = type == onnx::TensorProto::UNDEFINED || kernel_dtype(type) ||
                          type == onnx::TensorProto::INT64 || type == onnx::TensorProto::BOOL ||
                          type == onnx::TensorProto::DOUBLE;
    if (is_given || std::count(part.outputs.begin(), part.outputs.end(), output.name()) == 0)
      continue;
    throw InputError(fmt::format("output {:?}: the type {} is not supported", output.name(),
                                 element_type_name(type)));
  }
  if (options.layout == Layout::NHWC) put_channels_last(part, translation.builder);
  choose_float_types(model, part, options, translation);
  ir::drop_unused_nodes(translation.builder.graph);
  return std::move(translation.builder.graph);
}

}  // namespace

std::string as_argument(const std::string& name) {
  const bool is_plain = std::all_of(name.begin(), name.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_/.:+-", c) != nullptr;
  });
  if (is_plain) return name;
  const std::string escaped = fmt::format("{:?}", name);
  std::string quoted;
  for (const char c : escaped.substr(1, escaped.size() - 2))
    quoted += c == '\'' ? "\\'" : std::string(1, c);
  return (quoted == name ? "'" : "$'") + quoted + "'";
}

WholeModel import_whole_model(const std::filesystem::path& path,
                              const WholeImportOptions& options) {
  try {
    const Graph file(path, options.constants, true);
    return {import_graph(file, options), file.data_files()};
  } catch (const InputError& error) {
    throw InputError(naming_file(path, error.what()));
  }
}

}  // namespace convc
