// Buffers are placed at the typical sizes, mostly largest first. That decides which lies above
// which, and the offsets for any other sizes follow from that order. A buffer whose size a Mark
// sets lies above those that are known earlier, so that none moves while it is in use.
#include <algorithm>
#include <random>
#include <utility>

#include "compiler/plan/model_stages.h"
#include "compiler/plan/targets.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

constexpr int kAlignment = 64;
// A load waits for an earlier store whose address has the same low 12 bits, so large buffers must
// not lie a whole number of pages apart.
constexpr int kStagger = 11 * kAlignment;
// In pairs of buffers that are compared.
constexpr double kMostSearchWork = 1e7;

struct Tenant {
  int buffer = 0;
  int first = INT32_MAX, last = 0;  // groups
  ir::Dim bytes;
  std::int64_t size = 0, offset = 0;  // typical
  int mark = ir::kNoMark;

  [[nodiscard]] bool meets(const Tenant& other) const {
    return first <= other.last && other.first <= last;
  }
};

// What a loop reads from before it, or fills for what comes after, must last through all trips.
void last_through_loops(const ModelPlan& plan, std::map<int, Tenant>& tenants) {
  std::map<int, std::pair<int, bool>> begins;
  for (int time = 0; time < static_cast<int>(plan.groups.size()); ++time) {
    const auto* mark = plan.steps[plan.groups[time].first].node.as<ir::Mark>();
    if (mark != nullptr && mark->kind == ir::Mark::Kind::Begin)
      begins[mark->symbol] = {time, mark->trips.highest() > 1};
    if (mark == nullptr || mark->kind != ir::Mark::Kind::End) continue;
    const auto [begin, repeats] = begins.at(mark->symbol);
    for (auto& [buffer, tenant] : tenants) {
      if (!repeats || tenant.last < begin || tenant.first > time) continue;
      if (tenant.last > time) tenant.first = std::min(tenant.first, begin);
      if (tenant.first <= begin) tenant.last = std::max(tenant.last, time);
    }
  }
}

std::vector<Tenant> tenants_of(ModelPlan& plan) {
  std::map<int, Tenant> tenants;
  std::vector<int> checked;
  for (int time = 0; time < static_cast<int>(plan.groups.size()); ++time) {
    const auto touch = [&](int number) {
      const Buffer& buffer = plan.buffers[number];
      if (buffer.kind != Buffer::Kind::Arena) return;
      ir::Dim bytes = divide_up(buffer.count * size_of(buffer.type), kAlignment) * kAlignment;
      if (bytes.at(plan.graph.typical) > 100 * kStagger) bytes = bytes + kStagger;
      tenants
          .try_emplace(number, Tenant{number, time, time, bytes,
                                      std::max<std::int64_t>(bytes.at(plan.graph.typical), 0), 0,
                                      plan.graph.mark_of(bytes)})
          .first->second.last = time;
    };
    for (int i = plan.groups[time].first; i < plan.groups[time].end; ++i) {
      ModelStep& step = plan.steps[i];
      for (const Access* access : step.accesses()) touch(access->place.buffer);
      if (step.raw_weights) touch(step.packed_buffer);
      // A device's indices are checked after the run, unless Marks may change its course.
      if (platform_of(plan.target).checks_after_run && plan.graph.late.empty() &&
          plan.graph.values[step.node.output].indexed)
        checked.push_back(step.write.place.buffer);
    }
  }
  for (const int buffer : checked) tenants.at(buffer).last = static_cast<int>(plan.groups.size());
  last_through_loops(plan, tenants);
  std::vector<Tenant> list;
  for (const auto& entry : tenants) list.push_back(entry.second);
  return list;
}

// A convolution writes over a residual that nothing needs afterwards, which halves the cache lines
// that its epilogue touches.
void overwrite_residuals(ModelPlan& plan) {
  // For each buffer, its accesses in order, with their groups.
  std::vector<std::vector<std::pair<Access*, const StepGroup*>>> uses(plan.buffers.size());
  for (const StepGroup& group : plan.groups) {
    for (int i = group.first; i < group.end; ++i) {
      for (Access* access : plan.steps[i].accesses())
        uses[access->place.buffer].emplace_back(access, &group);
    }
  }
  const auto is_whole = [&](const Access& access) {
    const Buffer& buffer = plan.buffers[access.place.buffer];
    return buffer.kind == Buffer::Kind::Arena && buffer.count == ir::element_count(access.shape) &&
           access.place.offset == 0;
  };
  for (ModelStep& step : plan.steps) {
    if (step.layer() == nullptr || !is_whole(step.write) || step.stretch.depth > 0) continue;
    for (std::size_t i = 1; i < step.reads.size(); ++i) {
      const Access& read = step.reads[i];
      auto& old = uses[read.place.buffer];
      // Another step of the same group may be at other rows, on another thread.
      if (!is_whole(read) ||
          plan.buffers[read.place.buffer].type != plan.buffers[step.write.place.buffer].type ||
          read.place.strides != step.write.place.strides || old.back().first != &read ||
          old[old.size() - 2].second == old.back().second)
        continue;
      for (const auto& use : std::exchange(uses[step.write.place.buffer], {})) {
        use.first->place.buffer = read.place.buffer;
        old.push_back(use);
      }
      break;
    }
  }
}

// A kernel that pads an empty tensor still loads from it, and drops what it gets. The driver points
// such loads into the arena, which must have room for them.
ir::Dim stand_in_bytes(const ModelPlan& plan) {
  ir::Dim most;
  for (const ModelStep& step : plan.steps) {
    for (const Access& read : step.reads) {
      const ir::Dim count = ir::element_count(read.shape);
      if (step.layer() != nullptr || count.lowest() > 0 ||
          count == ir::element_count(step.write.shape))
        continue;
      ir::Dim span = 1;
      for (std::size_t axis = 0; axis < read.shape.size(); ++axis) {
        const ir::Dim& stride = read.place.strides[axis];
        span = span + max(read.shape[axis] - 1, 0) * max(stride, stride * -1);
      }
      const ir::Dim is_needed = min(ir::element_count(step.write.shape), 1) * (1 - min(count, 1));
      most = max(most, max(span * size_of(plan.buffers[read.place.buffer].type), 0) * is_needed);
    }
  }
  return most;
}

// Each in turn takes the lowest gap. Returns them from the lowest up, and the arena's size.
std::pair<std::vector<Tenant>, std::int64_t> place_in_turn(std::vector<Tenant> tenants) {
  std::stable_sort(tenants.begin(), tenants.end(),
                   [](const Tenant& a, const Tenant& b) { return a.mark < b.mark; });
  std::vector<Tenant> placed;
  std::int64_t top = 0;
  for (Tenant& tenant : tenants) {
    for (const Tenant& other : placed) {
      if (other.mark < tenant.mark && tenant.meets(other))
        tenant.offset = std::max(tenant.offset, other.offset + other.size);
    }
    for (const Tenant& other : placed) {
      if (!tenant.meets(other)) continue;
      if (tenant.offset + tenant.size <= other.offset) break;
      tenant.offset = std::max(tenant.offset, other.offset + other.size);
    }
    top = std::max(top, tenant.offset + tenant.size);
    const auto is_lower = [](const Tenant& a, const Tenant& b) { return a.offset < b.offset; };
    placed.insert(std::upper_bound(placed.begin(), placed.end(), tenant, is_lower), tenant);
  }
  return {placed, top};
}

// A bound on what a detector finds may be right and yet cost far more memory than any run needs.
void give_up_wasteful_bounds(ModelPlan& plan) {
  constexpr std::int64_t kAmpleBytes = 1 << 30;
  ir::Graph& graph = plan.graph;
  try {
    ir::Symbols starts = graph.typical;
    for (const auto& [symbol, late] : graph.late) starts[symbol] = late.start.at(starts);
    if (plan.arena_bytes.at(starts) - kAmpleBytes < plan.arena_bytes.at(graph.typical)) return;
  } catch (const InputError&) {
    // That is beyond 2^63.
  }
  for (auto& [symbol, late] : graph.late) late.start = min(late.start, graph.typical[symbol]);
}

}  // namespace

void lay_out_arena(ModelPlan& plan) {
  if (!plan.stream) overwrite_residuals(plan);
  std::vector<Tenant> tenants = tenants_of(plan);
  std::vector<std::int64_t> live(plan.groups.size() + 1);
  for (const Tenant& tenant : tenants) {
    for (int time = tenant.first; time <= tenant.last; ++time) live[time] += tenant.size;
  }
  plan.live_bytes = *std::max_element(live.begin(), live.end());

  std::stable_sort(tenants.begin(), tenants.end(),
                   [](const Tenant& a, const Tenant& b) { return a.size > b.size; });
  auto best = place_in_turn(tenants);
  // That can leave gaps. Placing the topmost buffer earlier, at a seeded place, often closes them.
  std::minstd_rand random;
  const auto count = static_cast<double>(tenants.size());
  for (double work = 0; work < kMostSearchWork && best.second > plan.live_bytes * 21 / 20;
       work += count * count + 1000) {
    const int topmost =
        std::max_element(best.first.begin(), best.first.end(), [](auto& a, auto& b) {
          return a.offset + a.size < b.offset + b.size;
        })->buffer;
    std::vector<Tenant> order = tenants;
    const auto moved = std::find_if(order.begin(), order.end(),
                                    [&](const Tenant& t) { return t.buffer == topmost; });
    std::rotate(order.begin() + random() % (moved - order.begin() + 1), moved, moved + 1);
    auto trial = place_in_turn(order);
    if (trial.second <= best.second) std::tie(tenants, best) = std::pair(order, std::move(trial));
  }

  plan.offsets.resize(plan.buffers.size());
  const std::vector<Tenant>& placed = best.first;
  for (auto tenant = placed.begin(); tenant != placed.end(); ++tenant) {
    ir::Dim& offset = plan.offsets[tenant->buffer];
    for (auto below = std::make_reverse_iterator(tenant); below != placed.rend(); ++below) {
      if (tenant->meets(*below)) offset = max(offset, plan.offsets[below->buffer] + below->bytes);
    }
    plan.arena_bytes = max(plan.arena_bytes, offset + tenant->bytes);
  }
  if (!plan.stream)
    plan.arena_bytes =
        max(plan.arena_bytes, divide_up(stand_in_bytes(plan), kAlignment) * kAlignment);
  if (!plan.tiles) give_up_wasteful_bounds(plan);
}

}  // namespace convc
