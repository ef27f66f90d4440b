#include "compiler/codegen/tables/tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "compiler/codegen/c_text.h"
#include "compiler/codegen/runtime_sources.h"
#include "compiler/codegen/tables/part_tables.h"
#include "compiler/codegen/tables/slots.h"
#include "compiler/codegen/weights/packed_layout.h"
#include "core/graph/accepted_sizes.h"
#include "runtime/include/convc/picture.h"
#include "schedules/schedule.h"

namespace convc {
namespace {

using Rows = std::vector<std::string>;

template <typename List>
std::string braced(const List& list) {
  return std::empty(list) ? "{0}" : fmt::format("{{{}}}", fmt::join(list, ", "));
}

class TableWriter {
 public:
  TableWriter(const ModelPlan& plan, const KernelSet& kernels, const WeightPlaces& weights)
      : plan_(plan), kernels_(kernels), weights_(weights), slots_(plan.graph) {
    if (plan.stream) lines_ = lines_in_order(plan);
  }

  ModelTables write(std::uint64_t identity, const std::string& embedded) {
    const ir::Graph& graph = plan_.graph;
    Rows variants;
    for (std::size_t i = 0; i < plan_.variants.size(); ++i) variants.push_back(variant(i));
    // The limits on a tensor's size come last, since they hold only of a tile.
    std::vector<ir::Requirement> ordered = requirements_after(ir::kNoMark);
    const auto limits =
        std::stable_partition(ordered.begin(), ordered.end(), [&](const ir::Requirement& r) {
          return !plan_.tiles || r.kind != ir::Requirement::Kind::AtMost ||
                 r.wanted.constant().value_or(0) < INT32_MAX / 2;
        });
    std::string parts;
    if (plan_.stream) parts = stream_tables(plan_, slots_);
    if (plan_.tiles) {
      check_max_workspace(plan_, static_cast<std::int64_t>(most_scratch_));
      parts = tiling_tables(plan_, slots_, static_cast<int>(limits - ordered.begin()));
    }
    const std::string requirements = requirement_table(ordered);
    Rows output_sizes, late_outputs;
    for (const ir::Port& output : graph.outputs) {
      const ir::Shape& shape = graph.values[output.value].shape;
      for (const ir::Dim& size : shape) output_sizes.push_back(std::to_string(slots_.of(size)));
      const auto is_late = [&](const ir::Dim& size) { return graph.mark_of(size) != ir::kNoMark; };
      late_outputs.emplace_back(std::any_of(shape.begin(), shape.end(), is_late) ? "1" : "0");
    }
    const convc_rt_slot arena = slots_.of(plan_.arena_bytes);
    const Rows marks = mark_rows();
    Rows constants, formulas;
    for (const std::int64_t number : slots_.constants)
      constants.push_back(fmt::format("{}LL", number));
    for (const convc_rt_formula& f : slots_.formulas)
      formulas.push_back(fmt::format("{{{}, {}, {}}}", f.operation, f.a, f.b));
    const convc_rt_weights_header& header = weights_.header;
    const Rows fields = {
        fmt::format("{:#x}ULL", identity),
        embedded.empty() ? "NULL" : embedded,
        fmt::format("{{\"{}\", {}, {:#x}ULL, {}}}, {:d}, {}", header.magic, header.version,
                    header.checksum, header.size, weights_.is_packed, weights_.constants_size),
        table("int64_t", constants),
        table("convc_rt_formula", formulas),
        std::to_string(formulas.size()),
        requirements,
        c_string(ir::size_advice(graph)),
        table("convc_rt_slot", output_sizes),
        table("uint8_t", marks.empty() ? Rows() : late_outputs),
        table("convc_rt_mark", marks),
        table("convc_rt_slot", parameters_),
        fmt::format("{}, {}", arena, plan_.groups.size()),
        table("convc_rt_variant", variants),
        std::to_string(variants.size()),
        "&convc_host_calls_of_" + plan_.name,
        plan_.recipe ? "1" : "0"};
    const std::string inputs = ports(graph.inputs), outputs = ports(graph.outputs);
    const std::vector<ir::Port> given = graph.public_inputs();
    const std::string given_inputs = graph.pictures.empty() ? inputs : ports(given);
    const std::string metadata = metadata_table(), pictures = picture_table();
    const auto with_outputs = [&](std::size_t count, const std::string& list) {
      return fmt::format("{}, {}, {}, {}", count, graph.outputs.size(), list, outputs);
    };
    std::string declarations =
        runtime_symbol("static convc_rt_host_calls convc_host_calls_of_") + plan_.name + ";\n";
    if (!embedded.empty()) declarations += fmt::format("extern const char {}[];\n", embedded);
    for (const std::string& symbol : entries_)
      declarations += fmt::format("int {}(void**);\n", symbol);
    return {declarations + tables_,
            formulas.size() + 1,
            with_outputs(graph.inputs.size(), inputs),
            fmt::format("{}", fmt::join(fields, ", ")),
            parts,
            metadata,
            with_outputs(given.size(), given_inputs),
            pictures};
  }

 private:
  // Returns the table's name.
  std::string table(const std::string& type, const Rows& rows) {
    if (rows.empty()) return "NULL";
    std::string name = fmt::format("convc_table{}_of_{}", table_count_++, plan_.name);
    tables_ += fmt::format("static const {} {}[] = {{\n  {}}};\n", runtime_symbol(type), name,
                           fmt::join(rows, ",\n  "));
    return name;
  }

  std::string slot_table(const std::vector<convc_rt_slot>& slots) {
    Rows rows;
    for (const convc_rt_slot slot : slots) rows.push_back(std::to_string(slot));
    return fmt::format("{}, {}", table("convc_rt_slot", rows), rows.size());
  }

  [[nodiscard]] std::vector<ir::Requirement> requirements_after(int mark) const {
    std::vector<ir::Requirement> some;
    for (const ir::Requirement& r : plan_.graph.requirements) {
      if (r.mark == mark) some.push_back(r);
    }
    return some;
  }

  std::string requirement_table(const std::vector<ir::Requirement>& list) {
    Rows rows;
    for (const ir::Requirement& r : list) {
      const std::vector<convc_rt_slot> sides = slots_.of({r.actual, r.wanted});
      rows.push_back(fmt::format("{{{}, {}, {}}}", fmt::join(sides, ", "), static_cast<int>(r.kind),
                                 c_string(r.subject)));
    }
    return fmt::format("{}, {}", table("convc_rt_requirement", rows), rows.size());
  }

  // This comes last, since it lists the slots that each mark changes.
  Rows mark_rows() {
    std::vector<const ModelStep*> steps;
    std::map<std::pair<int, bool>, std::ptrdiff_t> groups;  // by symbol, and whether it is an End
    std::set<int> sizing;
    for (const StepGroup& group : plan_.groups) {
      const ModelStep& step = plan_.steps[group.first];
      sizing.merge(ir::element_count(step.write.shape).symbols());
      for (const Access& read : step.reads) sizing.merge(ir::element_count(read.shape).symbols());
      const auto* mark = step.node.as<ir::Mark>();
      if (mark == nullptr) continue;
      groups[{mark->symbol, mark->kind == ir::Mark::Kind::End}] = &group - plan_.groups.data();
      steps.push_back(&step);
    }
    Rows rows;
    for (const ModelStep* step : steps) {
      const ir::Mark& mark = *step->node.as<ir::Mark>();
      const bool loops = mark.kind <= ir::Mark::Kind::End;
      const convc_rt_slot trips = slots_.of(mark.trips);
      rows.push_back(fmt::format(
          "{}, {}, {}, {}, {:d}, {:d}, {}", static_cast<int>(mark.kind),
          c_string(fmt::format("node {:?}", step->node.origins.front())), trips,
          loops ? groups.at({mark.symbol, mark.kind == ir::Mark::Kind::Begin}) : 0,
          mark.kind == ir::Mark::Kind::Read || sizing.count(mark.symbol) > 0 ||
              plan_.arena_bytes.symbols().count(mark.symbol) > 0,
          step == steps.back(), requirement_table(requirements_after(step->stretch.mark + 1))));
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const int first = steps[i]->node.as<ir::Mark>()->symbol;
      std::vector<convc_rt_slot> symbols;
      for (const auto& [symbol, late] : plan_.graph.late) {
        if (late.mark == plan_.graph.late.at(first).mark)
          symbols.push_back(slots_.of(ir::Dim::symbol(symbol)));
      }
      const std::string own = slot_table(symbols);
      rows[i] =
          fmt::format("{{{}, {}, {}}}", rows[i], own, slot_table(slots_.dependents_of(symbols)));
    }
    return rows;
  }

  std::string ports(const std::vector<ir::Port>& list) {
    Rows rows;
    for (const ir::Port& port : list) {
      const ir::Value& value = plan_.graph.values[port.value];
      std::vector<std::int64_t> sizes;
      for (const ir::Dim& size : value.shape) sizes.push_back(size.constant().value_or(-1));
      const bool is_picture =
          &list != &plan_.graph.outputs && plan_.graph.picture_of(port) != nullptr;
      rows.push_back(fmt::format(
          "{{{0}, (convc_dtype){1}, {{{2}, {3}}}, {{{2}, {4}}}}}", c_string(port.name),
          is_picture ? CONVC_PICTURE : static_cast<int>(value.type), value.rank(), braced(sizes),
          braced(ir::sizes_at(value.shape,
                              plan_.tiles ? plan_.tiles->given_typical : plan_.graph.typical))));
    }
    return table("convc_port", rows);
  }

  std::string metadata_table() {
    Rows rows;
    for (const auto& [key, text] : plan_.graph.metadata)
      rows.push_back(fmt::format("{{{}, {}, {}}}", c_string(key), c_string(text), text.size()));
    return fmt::format("{}, {}", rows.size(), table("convc_metadata", rows));
  }

  std::string picture_table() {
    if (plan_.graph.pictures.empty()) return "NULL";
    Rows rows;
    for (const ir::Port& port : plan_.graph.public_inputs()) {
      const ir::Picture* picture = plan_.graph.picture_of(port);
      rows.push_back(picture == nullptr
                         ? "{CONVC_NO_PICTURE, CONVC_STRETCH, 0, 0, 0}"
                         : fmt::format("{{(convc_picture_format){}, (convc_fit){}, {:d}, {}, {}}}",
                                       static_cast<int>(picture->settings.format),
                                       static_cast<int>(picture->settings.fit),
                                       picture->settings.antialias, picture->axes[ir::kRows],
                                       picture->axes[ir::kColumns]));
    }
    return table("convc_picture_port", rows);
  }

  std::string entry(const std::string& symbol) { return *entries_.insert(symbol + "_argv").first; }

  // Steps that share a kernel share its programs.
  std::string programs(const LinkedKernel& kernel) {
    const auto program = [&](const std::string& text) {
      if (text.empty()) return std::string("NULL");
      std::string& name = programs_[text];
      return name.empty() ? name = table("convc_rt_program", {text}) : name;
    };
    const Rows fields = {program(kernel.program), program(kernel.fallback),
                         kernel.fallback.empty() ? "NULL" : entry(kernel.symbol + "_fallback")};
    return fmt::format("{}", fmt::join(fields, ", "));
  }

  std::string access(const Access& access, const RowRule& rule) {
    Buffer buffer = plan_.buffers[access.place.buffer];
    int where = buffer.source;
    if (buffer.kind == Buffer::Kind::Constant)
      where = slots_.of(static_cast<std::int64_t>(weights_.constants.at(buffer.source)));
    if (buffer.kind == Buffer::Kind::Arena) where = slots_.of(plan_.offsets[access.place.buffer]);
    if (buffer.kind == Buffer::Kind::Band)
      where = band_buffers_.emplace(access.place.buffer, band_buffers_.size()).first->second;
    if (const auto line = std::find(lines_.begin(), lines_.end(), access.value);
        line != lines_.end()) {
      buffer.kind = Buffer::Kind::Band;
      where = static_cast<int>(line - lines_.begin());
    }
    const convc_rt_slot offset = slots_.of(access.place.offset);
    const std::string sizes = braced(slots_.of(access.shape));
    return fmt::format(
        "{{{}, {}, (convc_dtype){}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}}",
        static_cast<int>(buffer.kind), where, static_cast<int>(buffer.type), access.shape.size(),
        offset, sizes, braced(slots_.of(access.place.strides)), access.dimensions.size(),
        braced(access.dimensions), access.row_axis, access.item_axis, rule.scale, rule.divisor,
        rule.low, rule.high);
  }

  std::string packing(const ModelStep& step, std::size_t variant, Rows& accesses) {
    const ir::Convolution& layer = *step.layer();
    const auto& places = step.raw_weights ? weights_.constants : weights_.raw;
    const auto place = [&](ir::ValueId value) {
      return places.count(value) > 0 ? static_cast<std::int64_t>(places.at(value)) : -1;
    };
    std::vector<int> extents;
    for (const WeightsDimension& dimension : weights_view(step.problem))
      extents.push_back(dimension.extent);
    const PackedLayout::Sections& sections = weights_.variants[variant].layers.at(&step);
    std::string at_run_time = "0, 0";
    if (step.raw_weights) {
      at_run_time =
          fmt::format("{}, {}", accesses.size(), slots_.of(plan_.offsets[step.packed_buffer]));
      accesses.push_back(access(*step.raw_weights, {}));
    }
    return fmt::format("{{{}, {}, {}, {}, {}, {}, {}, {}}}",
                       weights_.variants[variant].packed_offset > 0 && !step.raw_weights
                           ? "NULL"
                           : entry(kernels_.at(pack_kernel(plan_, step, variant)).symbol),
                       place(layer.weights), place(layer.bias), braced(extents),
                       braced(weights_strides(step.problem)), section_text(sections.weights),
                       section_text(sections.terms), at_run_time);
  }

  std::string index_check(const ModelStep& step) {
    const std::optional<ir::IndexedAxis>& axis = plan_.graph.values[step.node.output].indexed;
    return axis ? fmt::format("{}, {}", c_string(axis->reader), slots_.of(axis->size)) : "NULL, 0";
  }

  std::string variant(std::size_t index) {
    Rows accesses, steps, groups, packings;
    const Platform platform = find_schedule(plan_.variants[index]).platform();
    for (const StepGroup& group : plan_.groups) {
      band_buffers_.clear();
      int exits_multiple = 1;
      for (int i = group.first; i < group.end; ++i) {
        const ModelStep& step = plan_.steps[i];
        const Plan* chosen = step.layer() != nullptr ? &step.plans[index] : nullptr;
        if (chosen != nullptr) packings.push_back(packing(step, index, accesses));
        const bool layer_in_band = chosen != nullptr && group.is_banded() && !group.is_streamed;
        const int multiple = layer_in_band ? row_multiple(step, *chosen) : 1;
        if (i >= group.first_exit) exits_multiple = std::lcm(exits_multiple, multiple);
        const StepKernel kernel =
            step.has_kernel() ? step_kernel(plan_, step, index, group.is_banded()) : StepKernel();
        const LinkedKernel linked = step.has_kernel() ? kernels_.at(kernel.spec) : LinkedKernel();
        const auto* routine = step.node.as<ir::Routine>();
        most_scratch_ =
            std::max<std::size_t>(most_scratch_, linked.shared_scratch + linked.task_scratch);

        steps.push_back(fmt::format(
            "{{{}, {}, {}, {}, {}, {}, {:d}, {}, {}, {}, {}, {}}}",
            fmt::format("{}, {}, {}, {}", step.has_kernel() ? entry(linked.symbol) : "NULL",
                        step.node.as<ir::Mark>() != nullptr ? step.stretch.mark + 1 : -1,
                        routine != nullptr ? static_cast<int>(routine->kind) : -1,
                        routine != nullptr ? routine->option : 0),
            accesses.size(), step.reads.size(), parameters_.size(), kernel.parameters.size(),
            chosen != nullptr ? static_cast<int>(packings.size()) - 1 : -1,
            chosen != nullptr && merges_pixels(step.problem, find_schedule(chosen->schedule)),
            multiple, linked.shared_scratch, linked.task_scratch, index_check(step),
            programs(linked)));
        for (const ir::Dim& parameter : kernel.parameters)
          parameters_.push_back(std::to_string(slots_.of(parameter)));
        for (const Access& read : step.reads) {
          accesses.push_back(access(read, layer_in_band && &read == step.reads.data()
                                              ? row_rule(step, *chosen)
                                              : read.rule));
        }
        accesses.push_back(access(step.write, {}));
      }
      groups.push_back(fmt::format("{{{}, {}, {}, {}, {}, {}}}", group.first, group.end,
                                   group.first_exit, band_buffers_.size(),
                                   slots_.of(group.band_rows), exits_multiple));
    }
    const Rows tables = {table("convc_rt_access", accesses), table("convc_rt_step", steps),
                         table("convc_rt_group", groups), table("convc_rt_packing", packings)};
    return fmt::format("{{{}, {:#x}, {:d}, {}, {}, {}, {}}}", c_string(plan_.variants[index]),
                       platform.cpu_features, platform.needs_tensor_cores, fmt::join(tables, ", "),
                       packings.size(), weights_.variants[index].packed_size,
                       weights_.variants[index].packed_offset);
  }

  const ModelPlan& plan_;
  const KernelSet& kernels_;
  const WeightPlaces& weights_;
  Slots slots_;
  Rows parameters_;
  std::map<std::string, std::string> programs_;
  std::map<int, int> band_buffers_;  // of the group in progress
  std::vector<ir::ValueId> lines_;
  std::size_t most_scratch_ = 0;
  std::set<std::string> entries_;
  std::string tables_;
  int table_count_ = 0;
};

static_assert(static_cast<int>(Buffer::Kind::Band) == CONVC_RT_IN_BAND &&
              static_cast<int>(ir::Requirement::Kind::AtMost) == CONVC_RT_AT_MOST &&
              static_cast<int>(ir::Routine::Kind::Pool) == CONVC_RT_POOL &&
              static_cast<int>(ir::Mark::Kind::Tile) == CONVC_RT_TILE &&
              static_cast<int>(ir::Reducer::Max) == CONVC_RT_GREATEST &&
              static_cast<int>(PictureFormat::I420) == CONVC_I420 &&
              static_cast<int>(PictureFit::Crop) == CONVC_CROP &&
              ir::kMostTrips == CONVC_RT_MOST_TRIPS && ir::kMaxRank == CONVC_MAX_RANK);

}  // namespace

ModelTables tables_of(const ModelPlan& plan, const KernelSet& kernels, const WeightPlaces& weights,
                      std::uint64_t identity, const std::string& embedded) {
  return TableWriter(plan, kernels, weights).write(identity, embedded);
}

}  // namespace convc
