// Lets tiles take a model with global pools. Each tile reduces only its own share of the image, and
// the driver adds those up. A pool that needs another's result waits for a later pass over all
// tiles.
#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "compiler/plan/model_stages.h"
#include "core/graph/rewrites.h"

namespace convc {
namespace {

std::set<int> symbols_in(const ir::Shape& shape) {
  std::set<int> all;
  for (const ir::Dim& size : shape) all.merge(size.symbols());
  return all;
}

bool shares_any(const std::set<int>& some, const std::set<int>& others) {
  return std::any_of(some.begin(), some.end(),
                     [&](int symbol) { return others.count(symbol) > 0; });
}

bool is_pool(const ir::Graph& graph, const ir::Node& node) {
  const auto* reduce = node.as<ir::Reduce>();
  if (reduce == nullptr || finds_index(reduce->reducer) || reduce->term->type != DType::F32)
    return false;
  const ir::Shape& shape = graph.values[node.output].shape;
  const std::set<int> reduced = symbols_in(reduce->extents);
  return !reduced.empty() && !shares_any(reduced, symbols_in(shape)) &&
         shape.size() + reduce->extents.size() <= ir::kMaxRank;
}

ir::Value totals_of(const ir::Graph& graph, const ir::Node& pool) {
  return {graph.values[pool.output].name, DType::F32, graph.values[pool.output].shape};
}

// The graph as one tile sees it: a pool's result is given, and its terms are one more output.
ir::Graph without_pools(ir::Graph graph, std::map<ir::ValueId, ir::ValueId>& terms) {
  for (ir::Node& node : std::exchange(graph.nodes, {})) {
    if (is_pool(graph, node)) {
      const ir::Reduce reduce = *node.as<ir::Reduce>();
      ir::Value all = graph.values[node.output];
      all.shape.insert(all.shape.end(), reduce.extents.begin(), reduce.extents.end());
      graph.outputs.push_back({all.name, terms[node.output] = graph.add_value(all)});
      graph.nodes.push_back({ir::Map{reduce.term}, terms[node.output], node.origins});
      // No node writes the totals, so nothing can be assumed of them.
      const ir::Formula totals = graph.element(graph.add_value(totals_of(graph, node)));
      node.primitive = ir::Map{ir::transform(reduce.finish, [&](ir::Formula each) {
        if (each.is(ir::Operation::Size)) return ir::size(each->size.at(graph.typical));
        return each.is(ir::Operation::Total) ? totals : each;
      })};
    }
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

// For each axis: the first period that is this tile's own, the end of those, and how much longer
// the whole input is. The symbols begin as those of a tile that is the whole.
ir::Node add_window(ir::Graph& graph, std::size_t axes) {
  const ir::Mark mark{ir::Mark::Kind::Tile, static_cast<int>(graph.typical.size())};
  for (std::size_t i = 0; i < 3 * axes; ++i) {
    const std::int64_t start = i % 3 == 1 ? INT_MAX : 0;
    graph.late[graph.add_symbol(fmt::format("tile[{}]", i), start).as_symbol().value()] = {0,
                                                                                           start};
  }
  return {mark, graph.add_value({"tile", DType::U8, {0}}), {"tile"}};
}

void add_in_parts(ir::Graph& graph, const ir::Node& node, ir::ValueId terms, int pass,
                  const std::vector<Locality>& axes) {
  const ir::Reduce& reduce = *node.as<ir::Reduce>();
  ir::Formula term = reduce.term;
  std::map<int, ir::Dim> whole_sizes;
  int window = graph.late.begin()->first;
  for (const Locality& along : axes) {
    const auto symbol = [&](int offset) { return ir::Dim::symbol(window + offset); };
    // Where its terms do not follow an axis, the first tile along that stands for all.
    const auto track = along.tracks.find(terms);
    const ir::Formula period =
        track == along.tracks.end()
            ? ir::size(0)
            : floor_div(ir::index(track->second.axis), ir::size(track->second.per_period));
    term = select(both(at_most(ir::size(symbol(0)), period), less(period, ir::size(symbol(1)))),
                  term, ir::constant(DType::F32, identity_of(reduce.reducer, DType::F32)));
    for (const int own : along.symbols) whole_sizes[own] = ir::Dim::symbol(own) + symbol(2);
    window += 3;
  }
  const ir::Value sums = totals_of(graph, node);
  const ir::ValueId part = graph.add_value(sums), all = graph.add_value(sums);
  const ir::Formula finish = ir::transform(reduce.finish, [&](ir::Formula each) {
    if (each.is(ir::Operation::Size)) return ir::size(each->size.with(whole_sizes));
    return each.is(ir::Operation::Total) ? graph.element(all) : each;
  });
  graph.nodes.push_back({ir::Reduce{reduce.reducer, reduce.extents, term, ir::total(DType::F32)},
                         part, node.origins});
  graph.nodes.push_back(
      {ir::Routine{ir::Routine::Kind::Pool, {part}, 4 * pass + static_cast<int>(reduce.reducer)},
       all, node.origins});
  graph.nodes.push_back({ir::Map{finish}, node.output, node.origins});
}

std::vector<OpenAxis> plain_axes(ir::Graph graph) {
  ir::simplify(graph);
  return open_axes(std::move(graph));
}

// How many times smaller than the typical input the smallest tile is.
double most_shrinking(const ir::Graph& graph, const std::vector<OpenAxis>& axes) {
  double factor = 1;
  for (const OpenAxis& axis : axes) {
    if (!axis.locality) continue;
    const Locality& along = *axis.locality;
    factor *= std::max(static_cast<double>(graph.typical[along.symbols[0]]) /
                           static_cast<double>(along.before + along.after + along.period),
                       1.0);
  }
  return factor;
}

}  // namespace

std::vector<OpenAxis> pool_across_tiles(ir::Graph& graph) {
  std::map<ir::ValueId, ir::ValueId> terms;
  const ir::Graph of_tile = without_pools(graph, terms);
  if (terms.empty()) return {};
  std::vector<OpenAxis> axes = open_axes(of_tile);
  std::vector<Locality> local;
  for (OpenAxis& axis : axes) {
    if (!axis.locality) continue;
    const std::set<int> own(axis.locality->symbols.begin(), axis.locality->symbols.end());
    for (const auto& pool : terms) {
      if (shares_any(own, symbols_in(graph.values[pool.first].shape)))
        axis = {
            axis.axis,
            {},
            fmt::format("{:?} is pooled along another axis only", graph.values[pool.first].name)};
    }
    if (axis.locality) local.push_back(*axis.locality);
  }
  // The axes that a pool keeps, such as the batch, can be cut instead, and in a single pass.
  std::vector<OpenAxis> plain = plain_axes(graph);
  if (local.empty() || most_shrinking(graph, plain) > most_shrinking(graph, axes)) {
    // Where both ways fail, the pool is not the cause.
    for (std::size_t i = 0; i < plain.size(); ++i) {
      if (!plain[i].locality && !axes[i].locality) plain[i] = axes[i];
    }
    return plain;
  }

  std::map<ir::ValueId, int> passes;  // that come before a tensor is right
  const std::vector<ir::Node> nodes = std::exchange(graph.nodes, {add_window(graph, local.size())});
  for (const ir::Node& node : nodes) {
    int& pass = passes[node.output];
    for (const ir::ValueId input : ir::inputs_of(node)) pass = std::max(pass, passes[input]);
    if (terms.count(node.output) > 0) {
      add_in_parts(graph, node, terms.at(node.output), pass++, local);
    } else {
      graph.nodes.push_back(node);
    }
  }
  return axes;
}

}  // namespace convc
