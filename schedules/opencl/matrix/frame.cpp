// Halide cannot express a tensor core's product, so product.cl does that. The algorithm is lowered
// as the plainest of nests, with one vector of results at a time:
//
//   for each panel, row and vector:
//     for each chunk of the reduction:
//       gather the operand's chunk, and multiply
//     finish the sums, and store them
//
// Then gathering, finishing and storing are cut out, and become the pieces that product.cl calls.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/support/error.h"
#include "schedules/opencl/matrix/matrix_schedule.h"
#include "schedules/opencl/nest.h"
#include "schedules/opencl/passes.h"
#include "schedules/opencl/tiling.h"

namespace convc {

const std::map<std::string, std::string_view>& matrix_sources();
const std::map<std::string, std::string_view>& fused_sources();

namespace {

using gpu::Loop;
using Halide::Expr;
using Halide::Func;
using Halide::MemoryType;
using namespace Halide::Internal;  // NOLINT(google-build-using-namespace)

// The frame's loops are named this, and then as its variables.
const std::string kLoopPrefix = "frame_";

// The store of a chunk that is one load or else padding, as a call of kLocateCall.
class Locate : public IRMutator {
 public:
  std::uint32_t padding = 0;  // four bytes of it

 private:
  using IRMutator::visit;

  Stmt visit(const Store* store) override {
    const Expr call = located(store->value, const_true());
    return Evaluate::make(call.defined() ? call : 0);
  }

  static Expr scalar(const Expr& e) {
    if (const auto* broadcast = e.as<Broadcast>()) return broadcast->value;
    return e.type().is_scalar() ? e : Expr();
  }

  Expr located(const Expr& value, const Expr& guard) {
    if (const auto* let = value.as<Let>()) {
      if (let->value.type().is_vector())
        return located(substitute(let->name, let->value, let->body), guard);
      const Expr body = located(let->body, guard);
      return body.defined() ? Let::make(let->name, let->value, body) : body;
    }
    if (const auto* choice = value.as<Select>()) {
      const Expr condition = scalar(choice->condition);
      if (!condition.defined()) return {};
      const bool pads_first = is_const(choice->true_value);
      const Expr other = scalar(pads_first ? choice->true_value : choice->false_value);
      if (!other.defined() || !is_const(other)) return {};
      if (other.type().bits() == 8 && !is_const_zero(other))
        padding =
            as_const_uint(simplify(Halide::reinterpret<std::uint8_t>(other))).value() * 0x01010101;
      return pads_first ? located(choice->false_value, guard && !condition)
                        : located(choice->true_value, guard && condition);
    }
    if (const Call* guarded = Call::as_intrinsic(value, {Call::if_then_else}))
      return scalar(guarded->args[0]).defined() ? located(guarded->args[1], guard) : Expr();
    const auto* load = value.as<Load>();
    if (load == nullptr || !scalar(load->predicate).defined()) return {};
    const Expr whole = Load::make(load->type, load->name, load->index, load->image, load->param,
                                  const_true(load->type.lanes()), load->alignment);
    return Call::make(Halide::Int(32), kLocateCall, {whole, guard}, Call::Extern);
  }
};

// Replaces the frame's loops by kFrameCall, and keeps the pieces that lie within them.
class CutPieces : public IRMutator {
 public:
  using GroupsFor = std::function<Expr(const Expr& rows)>;

  CutPieces(std::string operand, std::string values, GroupsFor groups_for, KernelFrame& frame)
      : operand_(std::move(operand)),
        values_(std::move(values)),
        groups_for_(std::move(groups_for)),
        frame_(frame) {}

 private:
  using IRMutator::visit;

  Stmt visit(const For* loop) override {
    // Halide renames a loop that does not begin at 0.
    const std::string name = loop->name.substr(0, loop->name.rfind(".rebased"));
    const std::size_t at = name.rfind(kLoopPrefix);
    if (at == std::string::npos || name.find('.', at) != std::string::npos)
      return IRMutator::visit(loop);
    const std::string variable = name.substr(at + kLoopPrefix.size());
    if (variable == "row") rows_ = within_lets(loop->extent);
    const bool is_outermost = lets_.empty();
    lets_.emplace_back(loop->name,
                       loop->min + Variable::make(Halide::Int(32), "frame." + variable));
    mutate(loop->body);
    lets_.pop_back();
    if (!is_outermost) return loop;
    const Expr groups = groups_for_(rows_);
    return Evaluate::make(Call::make(Halide::Int(32), kFrameCall, {rows_, groups}, Call::Extern));
  }

  Stmt visit(const LetStmt* let) override {
    if (lets_.empty()) return IRMutator::visit(let);
    lets_.emplace_back(let->name, let->value);
    mutate(let->body);
    lets_.pop_back();
    return let;
  }

  // Only storing needs the output's guard, wherever Halide has moved that.
  Stmt visit(const IfThenElse* branch) override {
    if (lets_.empty()) return IRMutator::visit(branch);
    const ScopedValue<Expr> guard(guard_, guard_ && branch->condition);
    mutate(branch->then_case);
    return branch;
  }

  Stmt visit(const ProducerConsumer* node) override {
    if (node->name == operand_ && node->is_producer) keep("gather", node->body);
    if (node->name == values_ && node->is_producer) keep("finish", node->body);
    if (node->name == values_ && !node->is_producer)
      keep("store", IfThenElse::make(guard_, node->body));
    return IRMutator::visit(node);
  }

  void keep(const std::string& piece, Stmt body) {
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
      body = LetStmt::make(let->first, let->second, body);
    frame_.pieces[piece] = body;
  }

  [[nodiscard]] Expr within_lets(Expr value) const {
    for (auto let = lets_.rbegin(); let != lets_.rend(); ++let)
      value = Let::make(let->first, let->second, value);
    return simplify(value);
  }

  const std::string operand_, values_;
  const GroupsFor groups_for_;
  KernelFrame& frame_;
  std::vector<std::pair<std::string, Expr>> lets_;  // within the frame's loops
  Expr rows_ = 1, guard_ = const_true();
};

// Inline PTX has to list every register.
std::string register_lists(const Format& format) {
  const int count = format.panel_width() / 2;
  std::vector<std::string> names, bindings;
  for (int i = 0; i < count; ++i) {
    names.push_back(fmt::format("%{}", i));
    bindings.push_back(
        fmt::format("\"+{}\"(d[{}])", multiplies_bytes(format.arithmetic) ? 'r' : 'f', i));
  }
  std::string text = fmt::format("#define SUM_NAMES \"{}\"\n#define SUM_BINDINGS(d) {}\n",
                                 fmt::join(names, ", "), fmt::join(bindings, ", "));
  for (int i = 0; i < 6; ++i) text += fmt::format("#define INPUT{} \"%{}\"\n", i, count + i);
  return text;
}

std::string frame_text(const Format& format, const Geometry& g, const MatrixTiling& t,
                       std::uint32_t padding) {
  std::string arithmetic = to_settings(format).at("arithmetic");
  for (char& letter : arithmetic) letter = static_cast<char>(std::toupper(letter));
  std::string text = fmt::format(
      "\n#define ARITHMETIC {}\n#define LANES {}\n#define COLUMNS {}\n#define PANELS {}\n"
      "#define CHUNKS {}\n#define PADDING {:#x}U\n#define TEAMS {}\n#define TEAM_TILES {}\n"
      "#define COPYING_TEAMS {}\n#define MOST_STAGE_CHUNKS {}\n#define MOST_BUFFERS {}\n"
      "#define RESIDENT_GROUPS {}\n#define SHARING_TAPS {}\n#define SHARING_CHUNKS {}\n"
      "#define TAP_CHUNKS {}\n#define TAP_SPACING {}\n#define LINE_STEPS {}\n"
      "#define HAS_WIDE_PIXELS {:d}\n{}",
      arithmetic, format.lanes, t.columns, g.panels * g.points(), t.chunks, padding, t.teams,
      t.team_tiles, t.copying_teams, t.unshared_chunks, t.buffers, t.resident_groups, t.taps,
      t.stage_chunks, t.chunks / g.pieces(), g.width.window.spacing, g.width.window.steps,
      t.pixel_chunks > 1, register_lists(format));
  for (const char* file : {"layout.cl", "instructions.cl", "pieces.cl", "product.cl"})
    text += matrix_sources().at(file);
  return with_macros_undone(text);
}

std::string thin_text(const Format& format, const Geometry& g, const ThinTiling& t) {
  return with_macros_undone(fmt::format(
      "\n#define ON_TENSOR_CORES 1\n#define MOST_ITEMS {}\n#define LANES {}\n#define COLUMNS {}\n"
      "#define PANELS {}\n#define CHUNKS {}\n#define SPLITS {}\n#define WARP_TILES {}\n"
      "#define AHEAD {}\n#define JOINS_GROUPS {:d}\n{}{}{}",
      t.items(), format.lanes, t.columns, g.panels, t.chunks, t.splits, t.warp_tiles, t.ahead,
      joins_groups(format), fused_sources().at("groups.cl"), matrix_sources().at("pieces.cl"),
      matrix_sources().at("thin.cl")));
}

// Gives the first of `loops` the frame's name for them all.
Loop frame_loop(Halide::Stage stage, const gpu::Loops& loops, const std::string& name) {
  Loop fused = loops[0];
  for (std::size_t i = 1; i < loops.size(); ++i) {
    const Loop next(unique_name('f'), fused.is_rvar);
    stage.fuse(fused, loops[i], next);
    fused = next;
  }
  Loop named(kLoopPrefix + name, fused.is_rvar);
  stage.rename(fused, named);
  return named;
}

// Returns the Func that holds one vector of results.
Func arrange_plainly(const Problem& problem, const Format& format, const Geometry& g, Stages& s) {
  using dim::lane, dim::vector, dim::x, dim::y, dim::n, dim::panel;
  Reduction& r = s.products;
  const OutputLoops& o = s.loops;
  Func values = s.winograd ? r.sum.in() : s.result;
  const Func stored = s.winograd ? s.total : s.output;
  Halide::Stage store = s.winograd ? Halide::Stage(s.total) : s.output.update();
  gpu::Loops loops = {o.lane, o.vector, o.x, o.y, o.n, o.panel};
  if (s.winograd) {
    loops = {lane, vector, x, y, n, panel};
    s.total.bound(y, 0, g.width.points()).bound(n, 0, g.height.points());
  } else {
    s.source.function().definition().values()[0] = s.guarded.value();
    gpu::hide_guard(s.output);
  }
  const Halide::LoopLevel each_vector(stored, frame_loop(store, {loops[1]}, "vector"));
  frame_loop(store, {loops[2]}, "row");
  frame_loop(store, {loops[3], loops[4], loops[5]}, "panel");
  s.winograd || gpu::stores_vectors(problem, format, g) ? store.vectorize(loops[0])
                                                        : store.unroll(loops[0]);
  store.never_partition_all();
  for (Func* each : {&values, &r.sum}) {
    each->compute_at(each_vector).store_in(MemoryType::Register).bound(lane, 0, format.lanes);
    each->vectorize(lane).never_partition_all();
  }

  // The taps that a phase lacks have zero weights, and a tile cannot skip them.
  r.sum.function().update(0).predicate() = const_true();
  const int elements = kChunkBytes / operand_bytes(format.arithmetic);
  const Loop element = gpu::split_off(r.sum.update(), r.dot, elements);
  const Loop chunk = frame_loop(r.sum.update(), {r.dot, r.step, r.piece_x, r.piece_y}, "chunk");
  r.sum.update().reorder(lane, element, chunk).vectorize(lane).never_partition_all();
  s.operand.compute_at(Halide::LoopLevel(r.sum, chunk))
      .store_in(MemoryType::Register)
      .bound_extent(dim::c, elements)
      .vectorize(dim::c)
      .never_partition_all();
  return values;
}

}  // namespace

void MatrixSchedule::apply(const Problem& problem, const Plan& plan, Lowering& lowering) const {
  const Format format = plan.format;
  const Geometry g(problem, format);
  const MatrixTiling t(problem, format, g, plan.knobs);
  Stages& s = lowering.stages;
  if (s.winograd) gpu::arrange_transforms(problem, format, kWideLoad, t.pass_tiles, lowering);
  const Func values = arrange_plainly(problem, format, g, s);

  const std::shared_ptr<KernelFrame> frame = lowering.frame = std::make_shared<KernelFrame>();
  frame->arrays = {{s.operand.name(), {"operand", s.operand.type()}},
                   {s.products.sum.name(), {"sums", s.products.sum.type()}},
                   {values.name(), {"values", values.type()}}};
  std::optional<ThinTiling> thin;
  if (ThinTiling::is_chosen(format, plan.knobs)) thin.emplace(format, g, plan.knobs);
  frame->work_items = thin ? thin->items() : t.teams * kTeamItems;
  frame->local_bytes = thin ? thin->local_bytes() : t.unshared_bytes;
  frame->copying_items = thin ? 0 : t.copying_teams * kTeamItems;
  frame->resident_groups = thin ? 0 : t.resident_groups;
  const int rows = thin ? thin->rows() : t.rows();
  const int panels = g.panels * g.points();
  const int halo = thin ? 0 : t.halo, line = g.width.window.steps;
  const auto groups_for = [=](const Expr& all) {
    return (all + all / line * halo + rows - 1) / rows * panels;
  };
  lowering.passes.emplace_back([=, operand = s.operand.name()](const Stmt& body) {
    Stmt rest = CutPieces(operand, values.name(), groups_for, *frame).mutate(body);
    if (frame->pieces.size() != 3) throw RunError("the matrix schedule lost a piece of its nest");
    Locate locate;
    frame->pieces["locate"] = locate.mutate(frame->pieces.at("gather"));
    frame->text = thin ? thin_text(format, g, *thin) : frame_text(format, g, t, locate.padding);
    return rest;
  });
  lowering.passes.emplace_back(add_barriers);
}

}  // namespace convc
