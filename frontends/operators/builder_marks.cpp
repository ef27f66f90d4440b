// The part of the Builder that makes symbols whose values only a run finds.
#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "frontends/operators/builder.h"

namespace convc {
namespace {

constexpr std::int64_t kTypicalListedSize = 8;
constexpr const char* kReadSubject = "the magnitude of a size in the data";

// Whether it only moves elements, some of which may then be known although others are not.
bool only_moves(const ir::Node& node) {
  const auto* map = node.as<ir::Map>();
  if (map == nullptr) return node.as<ir::Concat>() != nullptr || node.as<ir::Reshape>() != nullptr;
  const bool widens = map->formula.is(ir::Operation::Cast) && map->formula->type == DType::S64;
  return ir::is_view(widens ? map->formula->arguments[0] : map->formula);
}

}  // namespace

void Builder::add_mark(const ir::Mark& mark) {
  append(mark, DType::U8, {0});
  marks_in_force_.push_back(true);
}

ir::Shape Builder::read(ir::ValueId list, const ir::Shape& starts, std::int64_t typical) {
  if (is_for_layers) throw InputError("its result's size depends on the data");
  const auto first = static_cast<int>(graph.typical.size());
  ir::Shape symbols;
  for (const ir::Dim& start : starts) {
    const std::int64_t usual = std::clamp<std::int64_t>(start.at(graph.typical), 0, typical);
    graph.late[static_cast<int>(graph.typical.size())] = {static_cast<int>(marks_in_force_.size()),
                                                          start};
    symbols.push_back(graph.add_symbol(fmt::format("{}#{}", label_, symbols.size()), usual));
  }
  add_mark({ir::Mark::Kind::Read, first, 0, list});
  return symbols;
}

ir::Dim Builder::as_count(ir::Formula formula, const std::optional<ir::Dim>& most,
                          std::int64_t typical) {
  if (const std::optional<SizeValues> elements = known(map({}, formula)))
    return max(as_size(elements->front()), 0);
  const ir::Formula limited = cast(DType::S32, clamp(cast(DType::S64, formula), 0, INT_MAX));
  const ir::Dim count = read(map({1}, limited), {most.value_or(typical)}, typical)[0];
  if (!most) require(count, ir::Requirement::Kind::AtMost, INT_MAX - 1, kReadSubject);
  return count;
}

// A symbol is never negative, so each element is the difference of two.
std::optional<SizeValues> Builder::demand(ir::ValueId value) {
  if (auto elements = known(value)) return elements;
  const std::int64_t count = ir::element_count(shape(value)).constant().value_or(INT_MAX);
  if (is_for_layers || is_floating(type(value)) || count > kLongestSizeList) return std::nullopt;
  if (const std::optional<ir::Node> node = producer(value); node && only_moves(*node)) {
    if (const auto elements =
            fold_sizes(graph, *node, [&](ir::ValueId input) { return demand(input); }))
      return size_lists_[value] = *elements;
  }
  const ir::Formula given =
      graph.element(reshape(value, {count}), {floor_mod(ir::index(0), static_cast<double>(count))});
  const ir::Formula wide = clamp(
      cast(DType::S64, type(value) == DType::U64 ? min(given, INT_MAX) : given), -INT_MAX, INT_MAX);
  const ir::Formula part =
      select(less(ir::index(0), static_cast<double>(count)), wide, of(ir::Operation::Neg, wide));
  ir::Shape starts(count, count == 1 ? kTypicalCount : kTypicalListedSize);
  starts.resize(2 * count, 0);
  const ir::Shape symbols =
      read(map({2 * count}, cast(DType::S32, max(part, 0))), starts, kTypicalCount);
  SizeValues& elements = size_lists_[value];
  for (std::int64_t i = 0; i < count; ++i) {
    const ir::Requirement is_whole{symbols[i] + symbols[count + i], ir::Requirement::Kind::AtMost,
                                   INT_MAX - 1, kReadSubject};
    elements.push_back(
        {*read_sizes_.insert(symbols[i] - symbols[count + i]).first, {}, {is_whole}});
  }
  return elements;
}

ir::Dim Builder::as_bound(SizeValue element) {
  std::vector<ir::Requirement>& all = element.assumptions;
  const auto is_moot = [&](const ir::Requirement& r) {
    return r.subject == kReadSubject && read_sizes_.count(element.exact) > 0;
  };
  all.erase(std::remove_if(all.begin(), all.end(), is_moot), all.end());
  return as_size(element);
}

ir::Shape Builder::random_keys() {
  if (graph.seed_symbol < 0) {
    graph.seed_symbol = static_cast<int>(graph.typical.size());
    for (const char* name : {"seed[0]", "seed[1]"}) graph.add_symbol(name, 0);
  }
  ir::Shape keys = {ir::Dim::symbol(graph.seed_symbol), ir::Dim::symbol(graph.seed_symbol + 1)};
  for (const OpenLoop& loop : loops_) keys.push_back(ir::Dim::symbol(loop.counter));
  return keys;
}

ir::Dim Builder::begin_loop(const ir::Dim& trips) {
  const auto counter = static_cast<int>(graph.typical.size()),
             mark = static_cast<int>(marks_in_force_.size());
  const bool is_typically_run =
      trips.at(graph.typical) > 0 && (loops_.empty() || loops_.back().is_typically_run);
  loops_.push_back({counter, mark, is_typically_run, size_lists_, maps_});
  graph.late[counter] = {mark, trips.lowest() > ir::kMostTrips ? kTypicalCount : trips};
  ir::Dim trip = graph.add_symbol(label_ + "#trip", 0);
  add_mark({ir::Mark::Kind::Begin, counter, trips});
  return trip;
}

void Builder::end_loop(ir::ValueId goes_on) {
  OpenLoop loop = std::move(loops_.back());
  loops_.pop_back();
  size_lists_ = std::move(loop.size_lists);
  maps_ = std::move(loop.maps);
  std::fill(marks_in_force_.begin() + loop.mark, marks_in_force_.end(), false);
  add_mark({ir::Mark::Kind::End, loop.counter, 0, goes_on});
}

}  // namespace convc
