// A tile is spoiled if it has a window that is neither blank nor holds NaN, and
//
//   the tile's peak > ratio * that window's peak,   or   the tile's peak could overflow a transform
//
// A peak is the largest magnitude over some samples and a group's channels, held as its bits. Most
// tiles are cleared by a screen, which needs the peaks of only a few single samples.
#include <cmath>

#include "generators/conv/outliers.h"

namespace convc {
namespace {

using dim::group, dim::i, dim::j, dim::lane, dim::phase, dim::tile, dim::x, dim::y;
using Halide::Expr;
using Halide::Func;
using Halide::RDom;
using Halide::Var;

constexpr int kMostLanes = 32;

// Adding this to a float's bits multiplies it by about `factor`.
int bits_of_factor(double factor) {
  return static_cast<int>(std::log2(factor) * (1 << 23));
}

// An outlier is 1,000 times the typical value. The peak of n ordinary values is up to about
// 1 + 3 ln n times that, where their tails are heavy.
int ratio_bits(const Convolution& conv) {
  const double values =
      1.0 * conv.problem.group_inputs() * conv.width.window.taps * conv.height.window.taps;
  return bits_of_factor(1000 / (1 + 3 * std::log(values)));
}

// Leaves room for the sum over channels. Larger weights show in the products; see mending.cpp.
int overflow_bits(const Tiles& tiles) {
  constexpr double kSumOfWeights = 64;
  return kInfinityBits -
         bits_of_factor(kSumOfWeights * tiles.across.matrices.growth * tiles.down.matrices.growth);
}

// Places in a tile's field, of which every window holds at least one.
std::vector<int> probes_of(const AxisGeometry& axis) {
  std::vector<int> probes;
  for (int output = 0; output < axis.winograd.tile; ++output) {
    for (int p = 0; p < axis.window.phases; ++p) {
      const int first = output * axis.winograd.tap_step;
      const auto is_inside = [&](int probe) {
        return probe >= first && axis.window.kernel_index(p, probe - first) >= 0;
      };
      if (axis.window.taps_of(p) > 0 && std::none_of(probes.begin(), probes.end(), is_inside))
        probes.push_back(first + axis.window.taps_of(p) - 1);
    }
  }
  return probes;
}

// Whether a window that holds some padding also holds the input that is nearest to that.
bool holds_nearest(const Problem& problem, const Axis& axis) {
  return problem.op == Op::Conv && axis.dilation == 1 &&
         std::max(axis.pad_begin, axis.pad_end) < axis.kernel;
}

class Inspector {
 public:
  Inspector(const Convolution& conv, const Tiles& tiles)
      : conv_(conv),
        channels_(conv.problem.group_inputs()),
        ratio_(ratio_bits(conv)),
        overflow_(overflow_bits(tiles)) {
    while (conv.problem.layout == Layout::NHWC && 2 * lanes_ <= std::min(channels_, kMostLanes))
      lanes_ *= 2;
    origins_(tile) = {tiles.across.sample(tiles.column(tile), 0, 0),
                      tiles.down.sample(tiles.row(tile), 0, 0), tiles.item(tile)};
  }

  void screen(Inspection& s) const {
    s.origins = origins_;
    s.field = field_peak();
    const std::vector<int> columns = probes_of(conv_.width), rows = probes_of(conv_.height);
    const RDom r(0, divide_up(channels_, lanes_), "r_probe");
    const Problem& problem = conv_.problem;
    s.probes = peak(
        "probe", {i, j, group, tile}, lanes_,
        magnitude(channel(r), look_up(columns, i), look_up(rows, j),
                  !holds_nearest(problem, problem.width), !holds_nearest(problem, problem.height),
                  spans_pixels(problem, conv_.format)));
    const RDom each(0, static_cast<int>(columns.size()), 0, static_cast<int>(rows.size()),
                    "r_probes");
    s.weakest = Func("weakest_probe");
    s.weakest(group, tile) = Halide::Int(32).max();
    s.weakest(group, tile) =
        min(s.weakest(group, tile), s.probes.whole(each.x, each.y, group, tile));
    s.suspect = Func("suspect");
    s.suspect(group, tile) =
        select(harms(s.field.whole(group, tile), s.weakest(group, tile)), 1, 0);
  }

  void judge(Inspection& s) const {
    const SizedAxis& width = conv_.width;
    const SizedAxis& height = conv_.height;
    const RDom r(0, divide_up(channels_, lanes_), "r_sample");
    s.samples =
        peak("sample", {i, j, group, tile}, lanes_, magnitude(channel(r), i, j, true, true, false));

    const RDom t(0, width.window.taps, 0, height.window.taps, "r_window");
    const Expr has_tap = width.has_tap(phase % width.window.phases, t.x) &&
                         height.has_tap(phase / width.window.phases, t.y);
    const Expr sample = s.samples.whole(x * width.winograd.tap_step + t.x,
                                        y * height.winograd.tap_step + t.y, group, tile);
    s.windows = Func("window_peak");
    s.windows(x, y, phase, group, tile) = 0;
    s.windows(x, y, phase, group, tile) =
        max(s.windows(x, y, phase, group, tile),
            conv_.problem.op == Op::Conv ? sample : select(has_tap, sample, 0));

    const RDom all(0, width.field(), 0, height.field(), "r_field");
    s.largest = Func("largest_sample");
    s.largest(group, tile) = 0;
    s.largest(group, tile) =
        max(s.largest(group, tile), s.samples.whole(all.x, all.y, group, tile));

    // Outputs beyond the edge count too, since a band's edge is not the image's.
    const RDom o(0, width.winograd.tile, 0, height.winograd.tile, 0, conv_.geometry.phases,
                 "r_outputs");
    const Expr window = s.windows(o.x, o.y, o.z, group, tile);
    s.findings = Func("findings");
    s.findings(group, tile) = 0;
    s.findings(group, tile) =
        s.findings(group, tile) | select(window > kInfinityBits, kHasNan,
                                         !harms(s.largest(group, tile), window), 0, window == 0,
                                         kHasBlanks, kSpoiled);
    const Expr findings = s.findings(group, tile);
    s.verdicts = Func("verdicts");
    s.verdicts(x, y, phase, group, tile) =
        findings | select((findings & kHasBlanks) != 0 && s.windows(x, y, phase, group, tile) == 0,
                          kIsBlank, 0);
  }

 private:
  [[nodiscard]] Expr harms(const Expr& largest, const Expr& window) const {
    return largest >= overflow_ || largest - ratio_ > window;
  }

  // The last lanes overlap those before them.
  [[nodiscard]] Expr channel(const Expr& run) const {
    return min(run * lanes_, channels_ - lanes_) + lane;
  }

  // At a place in the tile's field. Along an axis that is not `padded`, the nearest input may stand
  // in for padding. `along_x` suits vectors that run along a row.
  [[nodiscard]] Expr magnitude(const Expr& c, const Expr& place_x, const Expr& place_y,
                               bool padded_x, bool padded_y, bool along_x) const {
    const Inputs& inputs = conv_.inputs;
    const Expr column = origins_(tile)[0] + place_x * conv_.width.window.spacing;
    const Expr row = origins_(tile)[1] + place_y * conv_.height.window.spacing;
    const Expr in_row = is_below(column, inputs.width);
    const Expr stored = inputs.input(
        clamp(group, 0, conv_.problem.groups - 1) * channels_ + c,
        along_x ? known_within(column, inputs.width) : clamp(column, 0, inputs.width - 1),
        clamp(row, 0, inputs.height - 1), clamp(origins_(tile)[2], 0, inputs.batch - 1));
    Expr bits =
        magnitude_bits(to_float(along_x ? load_where(in_row, stored) : stored, inputs.half));
    if (padded_x || along_x) bits = select(in_row, bits, 0);
    return padded_y ? select(is_below(row, inputs.height), bits, 0) : bits;
  }

  [[nodiscard]] Peak field_peak() const {
    const int columns = conv_.width.field(), rows = conv_.height.field();
    const bool across_tiles = spans_pixels(conv_.problem, conv_.format);
    if (conv_.problem.layout == Layout::NHWC || across_tiles || conv_.width.window.spacing > 1) {
      const RDom r(0, divide_up(channels_, lanes_), 0, columns, 0, rows, "r_screen");
      return peak("field", {group, tile}, lanes_,
                  magnitude(channel(r.x), r.y, r.z, false, false, across_tiles));
    }
    const int lanes = std::min(static_cast<int>(Halide::Internal::next_power_of_two(columns)), 8);
    const RDom r(0, channels_, 0, divide_up(columns, lanes), 0, rows, "r_screen");
    return peak("field", {group, tile}, lanes,
                magnitude(r.x, r.y * lanes + lane, r.z, false, false, true));
  }

  static Peak peak(const std::string& name, const std::vector<Var>& dims, int lanes,
                   const Expr& magnitude) {
    std::vector<Expr> place = {lane};
    place.insert(place.end(), dims.begin(), dims.end());
    const RDom r(0, lanes, "r_lanes");
    Peak result{Func(name + "_lanes"), Func(name + "_peak"), r.x};
    result.lanes(place) = 0;
    result.lanes(place) = max(result.lanes(place), magnitude);
    place[0] = r.x;
    result.whole(dims) = 0;
    result.whole(dims) = max(result.whole(dims), result.lanes(place));
    return result;
  }

  const Convolution& conv_;
  Func origins_{"origins"};
  const int channels_;
  const int ratio_, overflow_;
  int lanes_ = 1;
};

}  // namespace

Inspection inspect_tiles(const Convolution& conv, const Tiles& tiles) {
  const Inspector inspector(conv, tiles);
  Inspection stages;
  inspector.screen(stages);
  inspector.judge(stages);
  return stages;
}

}  // namespace convc
