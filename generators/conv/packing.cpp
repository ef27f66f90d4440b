// weights(column, k, piece, u, v) = sum over i, j of G(u, i) G(v, j) raw(column, k, piece, i, j)
//
// G is Winograd's kernel matrix; for a direct Format it is the number 1. Sums are formed in double
// precision and rounded once. Padded columns, channels and taps hold zero. Weights that are not
// finite leave a mark; see AxisGeometry::telltale and kNotFiniteColumn.
#include "generators/conv/packing.h"

#include <cfloat>
#include <climits>

#include "generators/conv/convolution.h"
#include "generators/conv/matrix_tile.h"
#include "generators/conv/requantization.h"
#include "generators/conv/winograd_matrices.h"

namespace convc {
namespace {

using dim::dot, dim::part, dim::lane, dim::vector, dim::step, dim::piece_x, dim::piece_y;
using dim::u, dim::v, dim::panel;
using Halide::cast;
using Halide::Expr;
using Halide::Func;
using Halide::RDom;

template <typename T>
Expr table_entry(const std::string& name, const std::vector<T>& values, const Expr& index) {
  if (std::equal(values.begin() + 1, values.end(), values.begin())) return Expr(values[0]);
  Halide::Buffer<T> table(static_cast<int>(values.size()), Halide::Internal::unique_name(name));
  std::copy(values.begin(), values.end(), table.data());
  return table(clamp(index, 0, table.width() - 1));
}

class Packer {
 public:
  Packer(const Problem& problem, const Format& format, const RawWeights& raw)
      : problem_(problem),
        format_(format),
        raw_(raw),
        g_(problem, format),
        column_(column_at(format, g_, lane, vector, panel)),
        channel_(clamp(column_.channel, 0, problem.out_channels - 1)) {
    packing_.weights = Func("packed_weights");
    packing_.terms = Func("packed_terms");
    packing_.refused_channel = Func("refused_channel");
    exact_ = transformed_weights(packing_.transforms);
    if (g_.points() > 1 && !format.packs_taps && !is_quantized(problem.dtype) &&
        format.arithmetic != Arithmetic::ScaledS16)
      exact_ = kept_unless_finite(packing_.transforms.front(), exact_);
    if (is_quantized(problem.dtype)) {
      finish_quantized();
    } else {
      finish_float();
    }
  }

  [[nodiscard]] const Packing& packing() const { return packing_; }

 private:
  [[nodiscard]] Expr stored_weight(const Expr& k, const Expr& kernel_x, const Expr& kernel_y,
                                   const Expr& channel) const {
    const int outputs = problem_.group_outputs();
    return raw_.weights(k, kernel_x, kernel_y, channel % outputs, channel / outputs);
  }

  // A weight as a real number, or as an integer less its zero point.
  [[nodiscard]] Expr weight(const Expr& k, const Expr& kernel_x, const Expr& kernel_y,
                            const Expr& channel, const Expr& zero_point) const {
    const Expr stored = stored_weight(k, kernel_x, kernel_y, channel);
    if (is_quantized(problem_.dtype)) return cast<int>(stored) - zero_point;
    return keeps_bits() ? stored : to_float(stored, half_);
  }

  // F16 weights that stay as they are need no conversion, which would take most of the time.
  [[nodiscard]] bool keeps_bits() const { return format_.arithmetic == Arithmetic::F16F32; }

  [[nodiscard]] Expr weight_zero_point(const std::string& name, const Expr& channel) const {
    return table_entry(name, problem_.quantization.weight_zero_points, channel);
  }

  static Expr kernel_index(const AxisGeometry& axis, const std::string& name, const Expr& phase,
                           const Expr& piece, const Expr& tap) {
    std::vector<int> table;
    for (int p = 0; p < axis.window.phases; ++p) {
      for (int i = 0; i < axis.pieces() * axis.winograd.taps; ++i) {
        table.push_back(axis.kernel_index(p, i / axis.winograd.taps, i % axis.winograd.taps));
      }
    }
    return table_entry(name, table, (phase * axis.pieces() + piece) * axis.winograd.taps + tap);
  }

  // Here u and v still count a piece's taps.
  [[nodiscard]] Func gather_taps() const {
    Expr k = (step * format_.parts + part) * format_.dot + dot;
    Expr is_own = column_.exists;
    if (joins_groups(format_)) {
      k += first_joined_input(problem_, format_, g_, panel) -
           channel_ / problem_.group_outputs() * problem_.group_inputs();
      is_own = is_own && k >= 0;
    }
    const Expr kernel_x = kernel_index(g_.width, "kernel_x", column_.phase_x, piece_x, u);
    const Expr kernel_y = kernel_index(g_.height, "kernel_y", column_.phase_y, piece_y, v);
    const Expr value = weight(clamp(k, 0, problem_.group_inputs() - 1),
                              clamp(kernel_x, 0, problem_.width.kernel - 1),
                              clamp(kernel_y, 0, problem_.height.kernel - 1), channel_,
                              weight_zero_point("zero_points", channel_));
    const Expr exists = is_own && k < problem_.group_inputs() && kernel_x >= 0 && kernel_y >= 0;
    Func taps("gathered_weights");
    const Halide::Type type = keeps_bits() ? value.type() : Halide::Float(64);
    const Expr zero = Halide::Internal::make_zero(type), minus_zero = Expr(std::uint16_t{0x8000});
    taps(dims_) = joins_groups(format_)
                      ? select(!exists, minus_zero, value == minus_zero, zero, value)
                      : select(exists, cast(type, value), zero);
    return taps;
  }

  // Appends the stages before the last to `intermediates`.
  Func transformed_weights(std::vector<Func>& intermediates) const {
    Func weights = gather_taps();
    if (format_.packs_taps) {
      const Expr tap = vector / format_.vectors;
      Func side_by_side("taps_side_by_side");
      side_by_side(dims_) =
          weights(dot, part, lane, vector % format_.vectors, step, piece_x, piece_y,
                  tap % format_.taps_width, tap / format_.taps_width, panel);
      return side_by_side;
    }
    for (const auto& [axis, point] : {std::pair{&g_.width, u}, std::pair{&g_.height, v}}) {
      if (axis->points() == 1) continue;
      const int taps = axis->winograd.taps;
      std::vector<double> matrix;
      for (const auto& row :
           winograd_matrices(axis->winograd.tile, taps, format_.arithmetic).kernel) {
        matrix.insert(matrix.end(), row.begin(), row.end());
      }
      const Halide::Var entry("entry");
      Func entries("kernel_matrix");
      entries(entry) = table_entry("kernel_entries", matrix, entry);
      Expr sum = Expr(0.0);
      for (int tap = 0; tap < taps; ++tap) {
        sum += entries(point * taps + tap) *
               Halide::Internal::substitute(point.name(), tap, weights(dims_));
      }
      intermediates.push_back(weights);
      weights = Func("transformed_weights");
      weights(dims_) = sum;
    }
    return weights;
  }

  // A transform would turn an infinite tap, and all those beside it, into NaN.
  Func kept_unless_finite(const Func& taps, const Func& transformed) {
    const std::vector<Halide::Var> filter = {dot,  part,    lane,    vector,
                                             step, piece_x, piece_y, panel};
    const auto tap = [&](const Expr& i, const Expr& j) {
      return taps(dot, part, lane, vector, step, piece_x, piece_y, i, j, panel);
    };
    const RDom r(0, format_.taps_width, 0, format_.taps_height, "r_filter");
    Func largest("largest_weight");
    largest(filter) = 0;
    largest(filter) = max(largest(filter), magnitude_bits(cast<float>(tap(r.x, r.y))));
    packing_.largest_tap = largest;

    const auto tap_at = [](const AxisGeometry& axis, const Expr& point) {
      return clamp(point - select(point > axis.telltale(), 1, 0), 0, axis.winograd.taps - 1);
    };
    const Expr kept = select(
        u == g_.width.telltale() && v == g_.height.telltale(), kQuietNanBits,
        Halide::reinterpret<int>(cast<float>(tap(tap_at(g_.width, u), tap_at(g_.height, v)))));
    Func weights("finite_or_kept");
    weights(dims_) = Halide::reinterpret<float>(
        select(largest(filter) >= kInfinityBits, kept,
               Halide::reinterpret<int>(cast<float>(transformed(dims_)))));
    return weights;
  }

  // Only where a schedule may leave out products with zeros of the input or of the padding.
  [[nodiscard]] Expr marked_unless_finite(const Expr& bias) const {
    if (problem_.op != Op::Conv || format_.algorithm != Algorithm::Direct ||
        (g_.pieces() == 1 && !format_.skips_zeros)) {
      return bias;
    }
    return select(!is_finite(channel_) && (bias & kInfinityBits) != kInfinityBits, kNotFiniteColumn,
                  bias);
  }

  // Of all the channel's weights.
  [[nodiscard]] Expr is_finite(const Expr& channel) const {
    const RDom r(
        {{0, problem_.width.kernel}, {0, problem_.height.kernel}, {0, problem_.group_inputs()}},
        "r_weights");
    return maximum(r, magnitude_bits(to_float(stored_weight(r.z, r.x, r.y, channel), half_)),
                   "largest_weight") < kInfinityBits;
  }

  // At its edges, a direct transposed layer multiplies its weights by zeros that are no inputs.
  [[nodiscard]] Expr channel_spoiled_at_edges() const {
    const bool is_direct = format_.algorithm == Algorithm::Direct;
    const bool reads_padding = g_.width.window.reads_padding || g_.height.window.reads_padding;
    if (problem_.op == Op::Conv ||
        !(is_direct ? reads_padding : format_.arithmetic == Arithmetic::ScaledS16))
      return -1;
    const RDom channel(0, problem_.out_channels, "r_channel");
    return maximum(channel, select(is_finite(channel), -1, channel), "last");
  }

  // What a column's weights at one point are divided by, so that the magnitudes of any run's
  // weights sum to just under 1. Then no F16 partial sum can exceed the largest input.
  [[nodiscard]] Expr half_scale(const Expr& point) const {
    // Covers the rounding of the weights and of up to 128 additions.
    constexpr float kMargin = 1.07F;
    const RDom r({{0, g_.run_steps}, {0, g_.run_width}, {0, g_.run_height}}, "r_run");
    const RDom runs({{0, g_.runs},
                     {0, g_.width.pieces() / g_.run_width},
                     {0, g_.height.pieces() / g_.run_height},
                     {0, format_.parts}},
                    "r_all_runs");
    std::vector<Func> inlined;
    const Expr entry = transformed_weights(inlined)(
        0, runs.w, lane, vector, runs.x * g_.run_steps + r.x, runs.y + r.y, runs.z + r.z,
        point % g_.width.points(), point / g_.width.points(), panel);
    const Expr largest =
        maximum(runs, sum(r, cast<float>(abs(entry)), "run_magnitude"), "largest_run");
    const float most = problem_.dtype == DType::F16 ? 1e20F : 1e34F;
    Expr bits = Halide::reinterpret<int>(
        clamp(largest * kMargin, problem_.dtype == DType::F16 ? 1e-20F : 1e-36F, most));
    if (format_.algorithm == Algorithm::Winograd) return bits;
    // The next power of two, which keeps whole numbers exact.
    return ((bits >> 23) + 1) << 23;
  }

  // Weights are held under 2^15 one by one, and under 2^16 as a norm. Returns the integer.
  Expr scale_to_integers() {
    constexpr double kRoom = 1.004;
    constexpr int kDoubleBias = 1023;
    const std::vector<Halide::Var> run = {lane, vector, u, v, dim::run, piece_x, piece_y, panel};
    const RDom r(0, format_.dot, 0, g_.run_steps, "r_run");
    const Expr entry = transformed_weights(packing_.sized_transforms)(
        r.x, 0, lane, vector, dim::run * g_.run_steps + r.y, piece_x, piece_y, u, v, panel);
    Func& sizes = packing_.sizes = Func("weight_sizes");
    sizes(run) = {Expr(0.0), Expr(0.0)};
    sizes(run) = {sizes(run)[0] + entry * entry, max(sizes(run)[1], entry * entry)};

    const RDom each({{0, g_.width.points()},
                     {0, g_.height.points()},
                     {0, g_.runs},
                     {0, g_.width.pieces()},
                     {0, g_.height.pieces()}},
                    "r_scales");
    const Halide::Tuple size =
        sizes(lane, vector, each[0], each[1], each[2], each[3], each[4], panel);
    const auto exponent = [](const Expr& square) {
      return cast<int>(Halide::reinterpret<std::uint64_t>(square) >> 52) - kDoubleBias;
    };
    const Expr needed = max(exponent(size[0] * Expr(kRoom / 4)), exponent(size[1] * Expr(kRoom)));
    packing_.terms(lane, vector,
                   scale_row(format_, g_, each[2], each[3], each[4], each[0], each[1]), panel) =
        scale_bits(needed, needed == -kDoubleBias, needed <= 2 * FLT_MAX_EXP);
    declare_distinct_writes(packing_.terms);
    const Expr row = scale_row(format_, g_, step / g_.run_steps, piece_x, piece_y, u, v);
    return scaled_to(Halide::Int(16), cast<float>(exact_(dims_)),
                     packing_.terms(lane, vector, row, panel));
  }

  void finish_float() {
    Expr term = 0;
    if (problem_.bias) term = Halide::reinterpret<int>(to_float(raw_.bias(channel_), half_));
    term = marked_unless_finite(term);
    const bool half = format_.arithmetic == Arithmetic::F16;
    if (half) term = select(dim::row == kBiasRow, term, half_scale(max(dim::row - kScaleRow, 0)));
    packing_.terms(lane, vector, dim::row, panel) = term;
    Expr value = cast<float>(exact_(dims_));
    if (half) {
      const Expr scale = packing_.terms(lane, vector, kScaleRow + v * g_.width.points() + u, panel);
      value = half_.narrow(strict_float(value / Halide::reinterpret<float>(scale)));
    }
    if (format_.arithmetic == Arithmetic::ScaledS16) value = scale_to_integers();
    if (format_.arithmetic == Arithmetic::TF32) value = rounded_to_tf32(value);
    if (splits_operands(format_.arithmetic)) {
      const auto part_of = format_.arithmetic == Arithmetic::BF16x3 ? bf16_part : tf32_part;
      // With `%`, Halide would transform all the vectors for each, which overflows its stack.
      const Expr is_remainder = vector >= format_.vectors;
      const Expr own = vector - select(is_remainder, format_.vectors, 0);
      value = part_of(Halide::Internal::substitute(vector.name(), own, value), is_remainder);
    }
    packing_.weights(dims_) = keeps_bits() ? exact_(dims_) : value;
    packing_.refused_channel() = channel_spoiled_at_edges();
  }

  void finish_quantized() {
    const Quantization& q = problem_.quantization;
    const auto bias = [&](const Expr& channel) {
      return problem_.bias ? raw_.bias(channel) : Expr(0);
    };
    packing_.weights(dims_) = cast(packed_weight_type(format_.arithmetic), exact_(dims_));

    Expr folded_bias = cast<std::int64_t>(bias(channel_));
    if (multiplies_bytes(format_.arithmetic)) {
      const RDom r({{0, format_.dot},
                    {0, format_.parts},
                    {0, g_.steps()},
                    {0, g_.width.pieces()},
                    {0, g_.height.pieces()}},
                   "r_column");
      const Expr entry = exact_(r[0], r[1], lane, vector, r[2], r[3], r[4], 0, 0, panel);
      const int zero_point =
          q.input_zero_point + byte_offset(problem_.dtype, operand_type(format_.arithmetic));
      folded_bias -= sum(r, cast<std::int64_t>(entry), "column_sum") * zero_point;
    }
    std::vector<int> multipliers;
    std::vector<int> shifts;
    for (int channel = 0; channel < static_cast<int>(q.weight_scales.size()); ++channel) {
      multipliers.push_back(rescale_of(problem_, channel).multiplier);
      shifts.push_back(rescale_of(problem_, channel).shift);
    }
    packing_.terms(lane, vector, dim::row, panel) =
        mux(dim::row, {cast<int>(cast<std::uint32_t>(folded_bias)),
                       table_entry("multipliers", multipliers, channel_),
                       table_entry("shifts", shifts, channel_)});

    const RDom taps(
        {{0, problem_.group_inputs()}, {0, problem_.width.kernel}, {0, problem_.height.kernel}},
        "r_taps");
    const RDom channel(0, problem_.out_channels, "r_channel");
    const Expr magnitude = abs(cast<std::int64_t>(
        weight(taps.x, taps.y, taps.z, channel, weight_zero_point("all_zero_points", channel))));
    const Expr largest =
        sum(taps, magnitude, "magnitude") * reach_of(problem_.dtype, q.input_zero_point) +
        abs(cast<std::int64_t>(bias(channel)));
    packing_.refused_channel() = maximum(channel, select(largest > INT_MAX, channel, -1), "last");
  }

  const Problem& problem_;
  const Format& format_;
  const RawWeights& raw_;
  const Geometry g_;
  const Column column_;
  const Expr channel_;
  const HalfCodec half_ = HalfCodec::integer_arithmetic();
  const std::vector<Halide::Var> dims_ = {dot,     part,    lane, vector, step,
                                          piece_x, piece_y, u,    v,      panel};
  Func exact_;
  Packing packing_;
};

}  // namespace

Packing define_packing(const Problem& problem, const Format& format, const RawWeights& raw) {
  return Packer(problem, format, raw).packing();
}

Expr dense_index(const std::vector<Expr>& coordinates, const std::vector<int>& extents) {
  Expr index = 0;
  int stride = 1;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] > 1) index += coordinates[axis] * stride;
    stride *= extents[axis];
  }
  return index;
}

Func unflatten(const Func& flat, const std::vector<int>& extents) {
  std::vector<Halide::Var> dims;
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    dims.emplace_back("axis" + std::to_string(axis));
  }
  const std::vector<Expr> coordinates(dims.begin(), dims.end());
  Func shaped(flat.name() + "_shaped");
  shaped(dims) = flat(dense_index(coordinates, extents));
  return shaped;
}

}  // namespace convc
