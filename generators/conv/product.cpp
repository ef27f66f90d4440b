// total(column, row) = sum over pieces and channels k of operand(k, piece, row) * weights(column,
// k, piece)
//
// Channel k is (step * parts + part) * dot + d. Sums are kept per part, and per run of steps
// where the Format limits their length, and are added up afterwards in the total's type. Where the
// operands are scaled, each run's sum is first multiplied by their scales.
#include "generators/conv/convolution.h"
#include "generators/conv/matrix_tile.h"

namespace convc {

using Halide::cast;
using Halide::Expr;
using Halide::Func;
using Halide::RDom;

namespace {

constexpr int kMostSquareLanes = 16;
// Runs of F16 are added up at this share of their size, so that only the true total can overflow.
constexpr float kHeadroom = 0x1p-12F;

}  // namespace

Expr scale_row(const Format& format, const Geometry& g, const Expr& run, const Expr& piece_x,
               const Expr& piece_y, const Expr& point_x, const Expr& point_y) {
  const Expr point = point_y * g.width.points() + point_x;
  if (format.arithmetic == Arithmetic::F16) return kScaleRow + point;
  return kScaleRow + ((point * g.height.pieces() + piece_y) * g.width.pieces() + piece_x) * g.runs +
         run;
}

Expr Convolution::weight_scale(const Expr& run, const Expr& piece_x, const Expr& piece_y,
                               const Expr& point_x, const Expr& point_y) const {
  return Halide::reinterpret<float>(
      term(scale_row(format, geometry, run, piece_x, piece_y, point_x, point_y)));
}

void Convolution::read_operand(const Func& input, std::vector<Expr> place) {
  using dim::c, dim::run;
  std::vector<Halide::Var> operand = {c,      dim::piece_x, dim::piece_y, dim::x,
                                      dim::y, dim::n,       dim::panel};
  stages.operand = Func("operand");
  place.insert(place.begin(), source_channel());
  if (!scales_inputs(problem, format)) {
    stages.operand(operand) = input(place);
    return;
  }
  const int length = geometry.run_channels();
  std::vector<Halide::Var> dims = input.args();
  const auto element = [&](const Expr& k) {
    std::vector<Expr> at(dims.begin(), dims.end());
    at[0] = run * length + k;
    return input(at);
  };
  dims[0] = run;
  int lanes = kMostSquareLanes;
  while (lanes > length) lanes /= 2;
  ScaledInput& scaled = stages.scaled.emplace(ScaledInput{
      scales_of_runs(element, dims, length, lanes), Func("scaled_input"), Func("operand_scale")});
  const Expr value =
      scaled_to(operand_type(format.arithmetic), element(c), scaled.scales.bits(dims));
  dims.insert(dims.begin(), c);
  scaled.values(dims) = value;

  operand.push_back(run);
  place[0] = real_panel() / geometry.group_panels() * geometry.runs + run;
  scaled.operand_scale(std::vector(operand.begin() + 1, operand.end())) =
      Halide::reinterpret<float>(scaled.scales.bits(place));
  place.insert(place.begin(), c);
  stages.operand(operand) = scaled.values(place);
}

Func Convolution::typed_weights() const {
  const std::vector<Halide::Var> dims = {dim::dot,  dim::part,    dim::lane,    dim::vector,
                                         dim::step, dim::piece_x, dim::piece_y, dim::u,
                                         dim::v,    dim::panel};
  std::vector<Expr> place(dims.begin(), dims.end());
  place.back() = real_panel();
  const Arithmetic arithmetic = format.arithmetic;
  Expr weight = inputs.weights(stored_place(format, place));
  if (arithmetic == Arithmetic::F16) weight = reinterpret(Halide::Float(16), weight);
  if (arithmetic == Arithmetic::F16F32) weight = inputs.half.widen(weight);
  if (splits_operands(arithmetic)) {
    place[3] += format.vectors;
    const Expr rest = inputs.weights(stored_place(format, place));
    weight = packs_halves(arithmetic) ? widen_bf16(weight) + widen_bf16(rest) : weight + rest;
  }
  Func weights("weights");
  weights(dims) = weight;
  return weights;
}

void Convolution::multiply(const Expr& point_x, const Expr& point_y, const PieceFilter& needs_x,
                           const PieceFilter& needs_y) {
  using dim::part, dim::lane, dim::vector, dim::x, dim::y, dim::n, dim::panel;
  const Geometry& g = geometry;
  const Halide::Type narrow = partial_sum_type(format.arithmetic);
  const Halide::Type wide = total_type(problem);
  const bool in_runs = g.has_partial_sums || format.arithmetic == Arithmetic::F16;
  const std::vector<Expr> place = {part, lane, vector, x, y, n, panel};
  if (!format.packs_taps) stages.weights = typed_weights();

  RDom r({{0, format.dot}, {0, g.run_steps}, {0, g.run_width}, {0, g.run_height}}, "r");
  Expr step = r[1];
  Expr piece_x = r[2];
  Expr piece_y = r[3];
  std::vector<Expr> run_place = place;
  if (in_runs) {
    step += dim::run * g.run_steps;
    piece_x += dim::piece_x;
    piece_y += dim::piece_y;
    run_place.insert(run_place.end(), {dim::run, dim::piece_x, dim::piece_y});
  } else {
    r.where(Halide::Internal::simplify(needs_x(piece_x)));
    r.where(Halide::Internal::simplify(needs_y(piece_y)));
  }
  Expr k = ((stages.scaled ? Expr(r[1]) : step) * format.parts + part) * format.dot + r[0];
  if (format.across_groups && !joins_groups(format))
    k = (k * format.vectors + vector) * format.lanes + lane;
  std::vector<Expr> read = {k, piece_x, piece_y, x, y, n, panel};
  if (stages.scaled) read.push_back(in_runs ? Expr(dim::run) : 0);
  Expr left = stages.operand(read);
  if (format.arithmetic == Arithmetic::F16F32) left = inputs.half.widen(left);
  // A run of several pieces, or a vector of several phases, cannot pass over a tap.
  const bool whole_runs = in_runs && g.run_width * g.run_height > 1;
  const auto unless_absent = [&](const Expr& input, const Expr& tap_x, const Expr& tap_y) {
    if (format.algorithm != Algorithm::Direct || !(format.fold_phases || whole_runs)) return input;
    const Column column =
        format.fold_phases ? column_at(format, g, lane, vector, panel) : first_column();
    return where_tap_exists(input, column, tap_x, tap_y);
  };
  const bool has_integers = format.arithmetic == Arithmetic::ScaledS16;
  if (!has_integers) left = unless_absent(left, piece_x, piece_y);
  const Expr right =
      stages.weights(r[0], part, lane, vector, step, piece_x, piece_y, point_x, point_y, panel);
  Func sum("products");
  sum(run_place) = Halide::Internal::make_zero(narrow);
  sum(run_place) += cast(narrow, left) * cast(narrow, right);
  stages.products = {sum, r[0], r[1], r[2], r[3]};

  const auto unscaled = [&](const Expr& partial, const Expr& run, const Expr& tap_x,
                            const Expr& tap_y) {
    if (!stages.scaled) return cast(wide, partial);
    const Expr scale = unless_absent(
        stages.scaled->operand_scale(tap_x, tap_y, x, y, n, panel, run), tap_x, tap_y);
    return cast(wide, partial) *
           ieee(Halide::Internal::Call::strict_mul, scale,
                has_integers ? weight_scale(run, tap_x, tap_y, point_x, point_y) : kHeadroom);
  };
  if (in_runs) {
    RDom runs({{0, g.runs}, {0, width.pieces() / g.run_width}, {0, height.pieces() / g.run_height}},
              "r_runs");
    if (g.run_width == 1) runs.where(Halide::Internal::simplify(needs_x(runs.y)));
    if (g.run_height == 1) runs.where(Halide::Internal::simplify(needs_y(runs.z)));
    Func sum_of_runs("runs");
    sum_of_runs(place) = Halide::Internal::make_zero(wide);
    sum_of_runs(place) += unscaled(sum(part, lane, vector, x, y, n, panel, runs.x, runs.y, runs.z),
                                   runs.x, runs.y, runs.z);
    stages.runs = Reduction{sum_of_runs, {}, runs.x, runs.y, runs.z};
    sum = sum_of_runs;
  }

  const auto part_sum = [&](const Expr& index) {
    Expr value = sum(index, lane, vector, x, y, n, panel);
    if (!in_runs) return unscaled(value, 0, 0, 0);
    if (format.arithmetic != Arithmetic::F16) return value;
    const Expr scale = weight_scale(0, 0, 0, point_x, point_y);
    return value *
           (stages.scaled ? ieee(Halide::Internal::Call::strict_mul, scale, 1 / kHeadroom) : scale);
  };
  stages.total = Func("total");
  if (format.parts == 1) {
    stages.total(lane, vector, x, y, n, panel) = part_sum(0);
  } else {
    const RDom parts(0, format.parts, "r_parts");
    stages.total(lane, vector, x, y, n, panel) += part_sum(parts);
    stages.parts = parts.x;
  }
}

}  // namespace convc
