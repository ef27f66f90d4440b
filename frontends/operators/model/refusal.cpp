#include "frontends/operators/model/refusal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/graph/accepted_sizes.h"
#include "frontends/operators/model/multiply_adds.h"

namespace convc {
namespace {

constexpr std::size_t kMostCausesShown = 12;
constexpr std::size_t kLongestFlags = 600;
constexpr int kMostPartsTried = 16;
// Of the model's arithmetic. With less, an app gains little from compiling the part.
constexpr double kFairShare = 0.25;

// A node that has none reads a tensor of unknown rank, so no part can hold it.
using Shares = std::map<const SourceNode*, double>;

struct Stretch {
  std::vector<std::string> from, to;
  int nodes = 0;
  double share = 0;
};

// Each node counts for one more, so that a model without products is shared out too. A subgraph
// counts for as many as the tensors that it mentions.
Shares shares_of_arithmetic(const SourceModel& model, const ModelPart& part, InputTypes inputs) {
  const Translation translation = translate_tolerantly(model, part, std::move(inputs));
  Shares shares;
  double total = 0;
  for (const SourceNode* node : part.nodes) {
    const double work =
        multiply_adds(model, translation, *node) + 1 + static_cast<double>(node->captures.size());
    if (translation.primitives.count(node) > 0) shares[node] = work;
    total += work;
  }
  for (auto& entry : shares) entry.second /= total;
  return shares;
}

// The nodes with equally many obstacles on the longest way to them, as a cut each, largest first.
std::vector<Stretch> stretches_between(const SourceModel& model, const ModelPart& part,
                                       const Faults& faults, const Shares& shares) {
  // Tensors that depend on an input. Others are constants, which every stretch computes itself.
  std::map<std::string, int> levels;
  for (const std::string& input : part.inputs) levels[input] = 0;
  std::map<const SourceNode*, int> members;
  for (const SourceNode* node : part.nodes) {
    const bool is_obstacle = faults.count(node) > 0 || shares.count(node) == 0;
    int level = is_obstacle ? 0 : -1;
    for (const std::string& tensor : node->tensors_read()) {
      if (levels.count(tensor) > 0) level = std::max(level, levels[tensor]);
    }
    if (level < 0) continue;
    if (!is_obstacle) members[node] = level;
    for (const std::string& tensor : node->outputs)
      levels.emplace(tensor, level + (is_obstacle ? 1 : 0));
  }
  const auto level_of = [&](const SourceNode* node) {
    return members.count(node) > 0 ? members[node] : -1;
  };
  const auto add = [](std::vector<std::string>& names, const std::string& name) {
    if (std::count(names.begin(), names.end(), name) == 0) names.push_back(name);
  };
  std::map<int, Stretch> stretches;
  const auto cross = [&](const std::string& tensor, int reader) {
    const int writer = level_of(model.producer(tensor));
    if (levels.count(tensor) == 0 || writer == reader) return;
    if (writer >= 0) add(stretches[writer].to, tensor);
    if (reader >= 0 && !model.is_open_input(tensor)) add(stretches[reader].from, tensor);
  };
  for (const SourceNode* node : part.nodes) {
    const int level = level_of(node);
    for (const std::string& tensor : node->tensors_read()) cross(tensor, level);
    if (level < 0) continue;
    ++stretches[level].nodes;
    stretches[level].share += shares.at(node);
  }
  for (const std::string& output : part.outputs) cross(output, -1);
  std::vector<Stretch> sorted;
  for (const auto& entry : stretches) sorted.push_back(entry.second);
  std::stable_sort(sorted.begin(), sorted.end(),
                   [](const Stretch& a, const Stretch& b) { return a.share > b.share; });
  return sorted;
}

// The user's flags, as far as they are about the inputs of this part.
ImportOptions options_for(const ModelPart& whole, const ModelPart& part, ImportOptions options) {
  for (auto* flags : {&options.shapes, &options.typical, &options.examples}) {
    auto given = std::exchange(*flags, {});
    if (given.count("") > 0 && !whole.inputs.empty()) given[whole.inputs[0]] = given[""];
    for (const std::string& name : part.inputs) {
      if (given.count(name) > 0) (*flags)[name] = given[name];
    }
  }
  return options;
}

// Empty if no part is worth having. Trying one may show further faults, which are added.
std::string offer_of_part(const SourceModel& model, const ModelPart& whole,
                          const ImportOptions& options, InnerTensors& inner, Faults& faults) {
  const Shares shares =
      shares_of_arithmetic(model, whole, input_types(model, whole, options, inner));
  std::set<std::vector<std::string>> tried;
  for (int attempt = 0; attempt < kMostPartsTried; ++attempt) {
    const std::vector<Stretch> stretches = stretches_between(model, whole, faults, shares);
    const auto next = std::find_if(stretches.begin(), stretches.end(), [&](const Stretch& stretch) {
      return stretch.share >= kFairShare && !stretch.to.empty() && tried.count(stretch.to) == 0;
    });
    if (next == stretches.end()) break;
    tried.insert(next->to);
    try {
      const ModelPart part = part_between(model, next->from, next->to);
      const Faults found =
          translate(model, part, input_types(model, part, options_for(whole, part, options), inner))
              .faults;
      faults.insert(found.begin(), found.end());
      std::string flags;
      for (const std::string& name : part.inputs) flags += " --from " + as_argument(name);
      for (const std::string& name : part.outputs) flags += " --to " + as_argument(name);
      if (!found.empty() || flags.size() > kLongestFlags) continue;
      return fmt::format(
          "\nThe largest part that compiles has {} node{}, with about {:.0f}% of the arithmetic:\n "
          "{}",
          next->nodes, next->nodes == 1 ? "" : "s", 100 * next->share, flags);
    } catch (const InputError&) {
      // The part begins at a tensor whose rank is unknown.
    }
  }
  return {};
}

// Empty unless the model compiles at other sizes than those that the user gave.
std::string offer_of_sizes(const SourceModel& model, const ModelPart& part, ImportOptions options,
                           InnerTensors& inner) try {
  if (options.shapes.empty() && options.typical.empty() && options.examples.empty()) return {};
  options.shapes = options.typical = options.examples = {};
  const Translation open = translate(model, part, input_types(model, part, options, inner));
  const std::string rules = open.faults.empty() ? ir::sizes_that_do(open.builder.graph) : "";
  return rules.empty() ? "" : "\nIt takes other sizes: " + rules + ".";
} catch (const InputError&) {
  return {};  // only the user's flags gave the rank of an input
}

std::string without_names_and_numbers(std::string cause) {
  if (const std::size_t first = cause.find('"'); first != std::string::npos)
    cause.erase(first, cause.rfind('"') - first);
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  cause.erase(std::remove_if(cause.begin(), cause.end(), is_digit), cause.end());
  return cause;
}

}  // namespace

std::string as_argument(const std::string& name) {
  const bool is_plain = std::all_of(name.begin(), name.end(), [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("_/.:+-", c) != nullptr;
  });
  if (is_plain) return name;
  std::string quoted;
  for (const char c : escaped(name)) quoted += c == '\'' ? "\\'" : std::string(1, c);
  return (quoted == name ? "'" : "$'") + quoted + "'";
}

std::vector<Refusal> grouped_faults(const ModelPart& part, const Faults& faults) {
  std::vector<Refusal> refusals;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const SourceNode* node : part.nodes) {
    if (faults.count(node) == 0) continue;
    const auto [place, is_new] = places.try_emplace(
        {node->full_op(), without_names_and_numbers(faults.at(node))}, refusals.size());
    if (is_new) refusals.push_back({node->full_op(), faults.at(node), {}});
    refusals[place->second].nodes.push_back(node->label());
  }
  std::stable_sort(refusals.begin(), refusals.end(), [](const Refusal& a, const Refusal& b) {
    return a.nodes.size() > b.nodes.size();
  });
  return refusals;
}

std::string refusal_text(const Refusal& refusal) {
  const auto& [op, cause, nodes] = refusal;
  if (nodes.empty()) return cause;
  if (nodes.size() == 1) return fmt::format("{} node {:?}: {}", escaped(op), nodes[0], cause);
  return fmt::format("{} {} nodes, such as {:?}: {}", nodes.size(), escaped(op), nodes[0], cause);
}

void refuse_nodes(const SourceModel& model, const ModelPart& part, const ImportOptions& options,
                  InnerTensors& inner, const Translation& translation) {
  Faults faults = translation.faults;
  std::string offer;
  // Such a model would take long to fold again.
  if (!translation.is_over_limit) {
    offer = offer_of_sizes(model, part, options, inner);
    if (offer.empty()) offer = offer_of_part(model, part, options, inner, faults);
  }
  const std::vector<Refusal> refusals = grouped_faults(part, faults);
  std::string message =
      fmt::format("{} node{} cannot be compiled:", faults.size(), faults.size() == 1 ? "" : "s");
  std::size_t unlisted = faults.size();
  for (std::size_t i = 0; i < std::min(refusals.size(), kMostCausesShown); ++i) {
    message += "\n  " + refusal_text(refusals[i]);
    unlisted -= refusals[i].nodes.size();
  }
  if (unlisted > 0) message += fmt::format("\n  and {} more, which `convc info` lists", unlisted);
  throw NodesRefused(message + offer, refusals);
}

}  // namespace convc
