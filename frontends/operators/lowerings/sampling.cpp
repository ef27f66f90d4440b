// Operators that read an image between its pixels, at places that the data gives. Each axis gets a
// table of its taps' positions and weights, which all channels share.
#include <cmath>

#include "frontends/operators/convolutions.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

// A position outside the image reads 0.
struct Taps {
  ValueId places = kNoValue, weights = kNoValue;
};

Formula length_as(DType type, const Dim& length) {
  return cast(type, size(length));
}

// Far enough to be outside any image, and near enough to add to.
Formula whole_place(Formula x) {
  return cast(DType::S32, clamp(x, -0x1p30, 0x1p30));
}

Taps linear_taps(Builder& b, const Shape& table, Formula x, Formula tap) {
  const Formula below = of(Operation::Floor, x), is_first = less(tap, 1);
  return {b.map(table, whole_place(below) + tap),
          b.map(table, select(is_first, below + 1 - x, x - below))};
}

// `entries` are where each axis's table is read, and `leading` is the image's position before those
// axes.
Formula weighted_sample(Builder& b, ValueId image, Formulas leading, const std::vector<Taps>& axes,
                        const std::vector<Formulas>& entries) {
  Formula weight = constant(b.type(image), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    leading.push_back(b.graph.element(axes[i].places, entries[i]));
    weight = weight * cast(b.type(image), b.graph.element(axes[i].weights, entries[i]));
  }
  return load_or(image, b.type(image), leading, constant(b.type(image), 0)) * weight;
}

class GridSample {
 public:
  explicit GridSample(const Operator& op)
      : op_(op),
        b_(op.builder),
        mode_(op.word("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(op.word("padding_mode", {"zeros", "border", "reflection"})),
        aligns_(op.integer("align_corners", 0) != 0) {}

  [[nodiscard]] ValueId lower() const {
    op_.check_rank(0, 3, kMaxRank);
    op_.check_rank(1, op_.rank(0));
    const Shape image = op_.shape(0), grid = op_.shape(1);
    const int count = op_.rank(0) - 2;
    b_.require_equal(grid[0], image[0], "the size of its grid's batch");
    b_.require_equal(grid.back(), count, "the last size of its grid");
    const Dim points = element_count({grid.begin() + 1, grid.end() - 1});
    const ValueId list = b_.reshape(op_.input(1), {image[0], points, count});
    const Dim taps = mode_ == "nearest" ? 1 : mode_ == "cubic" || mode_ == "bicubic" ? 4 : 2;
    std::vector<Taps> axes;
    std::vector<Formulas> entries;
    for (int i = 0; i < count; ++i) {
      b_.require_source(image[i + 2], points, "the size of an axis that it samples");
      axes.push_back(taps_along({image[0], points, taps},
                                b_.graph.element(list, {index(0), index(1), size(count - 1 - i)}),
                                image[i + 2]));
      entries.push_back({index(0), index(2), index(3 + i)});
    }
    const bool blends_integers = taps != 1 && !is_floating(op_.type(0));
    const ValueId source =
        blends_integers ? b_.map(image, cast(op_.type(1), op_.element(0))) : op_.input(0);
    const Formula term = weighted_sample(b_, source, indices(2), axes, entries);
    Shape shape = {image[0], image[1]};
    shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
    return b_.reshape(
        b_.reduce({image[0], image[1], points},
                  {Reducer::Sum, Shape(count, taps), term, cast(op_.type(0), total(term->type))}),
        shape);
  }

 private:
  [[nodiscard]] Formula brought_inside(Formula x, const Dim& length) const {
    if (padding_ == "zeros") return x;
    if (padding_ == "reflection") {
      const double low = aligns_ ? 0 : -0.5;
      const Formula span = length_as(x->type, aligns_ ? max(length - 1, 1) : length);
      const Formula turns = of(Operation::Floor, (x - low) / (span * 2));
      x = span - of(Operation::Abs, x - low - turns * (span * 2) - span) + low;
    }
    return clamp(x, 0, length_as(x->type, length - 1));
  }

  [[nodiscard]] Taps taps_along(const Shape& table, Formula given, const Dim& length) const {
    const DType type = given->type;
    const Formula near = clamp(given, -0x1p30, 0x1p30);
    const Formula x = aligns_ ? (near + 1) * 0.5 * length_as(type, length - 1)
                              : ((near + 1) * length_as(type, length) - 1) * 0.5;
    if (table[2] == 1)
      return {b_.map(table, whole_place(brought_inside(of(Operation::Round, x), length))),
              b_.map({1, 1, 1}, constant(type, 1))};
    // Far out, the taps round to one place, so their distances come from the fraction.
    const Formula below = of(Operation::Floor, x),
                  offset = cast(type, index(2) - size(table[2] / 2 - 1));
    const Formula d = of(Operation::Abs, offset - (x - below));
    constexpr double kA = -0.75;
    const Formula cubic =
        select(less(d, 1), (d * (kA + 2) - (kA + 3)) * d * d + 1, (d - 1) * (d - 2) * (d - 2) * kA);
    return {b_.map(table, whole_place(brought_inside(below + offset, length))),
            b_.map(table, table[2] == 4 ? cubic : constant(type, 1) - d)};
  }

  const Operator& op_;
  Builder& b_;
  std::string mode_, padding_;
  bool aligns_;
};

Results affine_grid(const Operator& op) {
  Builder& b = op.builder;
  Shape shape = op.sizes("size", 1).value_or(Shape());
  const int count = static_cast<int>(shape.size()) - 2;
  if (count != 2 && count != 3) throw InputError("its size must have 4 or 5 numbers");
  shape.erase(shape.begin() + 1);
  shape.emplace_back(count);
  const ValueId theta = b.reshape(op.input(0), {shape[0], count, count + 1});
  const auto factor = [&](int column) {
    return b.graph.element(theta, {index(0), index(count + 1), size(column)});
  };
  Formula sum = factor(count);
  for (int axis = count; axis > 0; --axis) {
    const Formula twice = cast(op.type(0), index(axis)) * 2;
    const Formula place = op.integer("align_corners", 0) != 0
                              ? twice / length_as(op.type(0), max(shape[axis] - 1, 1))
                              : (twice + 1) / length_as(op.type(0), shape[axis]);
    sum = sum + factor(count - axis) * (place - 1);
  }
  return {b.map(shape, sum)};
}

// Along one axis, each bin has up to `most` samples of two taps each.
struct BinSamples {
  Taps taps;
  ValueId counts = kNoValue;
  Dim most;
};

BinSamples bin_samples(const Operator& op, int axis, const Dim& bins) {
  Builder& b = op.builder;
  const bool is_centred =
      op.opset >= 16 && op.word("coordinate_transformation_mode",
                                {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto side = [&](int corner) {
    return op.element(1, {index(0), size(3 - axis + 2 * corner)}) * op.real("spatial_scale", 1) -
           (is_centred ? 0.5 : 0);
  };
  const DType type = op.type(1);
  const Dim regions = op.shape(1)[0];
  const Formula bin =
      (is_centred ? side(1) - side(0) : max(side(1) - side(0), 1)) / length_as(type, bins);
  const int ratio = checked_int(op.integer("sampling_ratio", 0), 0, "sampling_ratio");
  BinSamples samples{{},
                     ratio > 0
                         ? b.map({1}, size(ratio))
                         : b.map({regions}, max(cast(DType::S32, of(Operation::Ceil, bin)), 0)),
                     ratio};
  const Formula count = b.graph.element(samples.counts, {index(0)});
  if (ratio == 0)
    samples.most =
        b.as_count(b.graph.element(b.reduce({}, {Reducer::Max, {regions}, count, {}})), {}, 2);

  const Formula last = length_as(type, op.shape(0)[axis] - 1);
  const Formula x = side(0) + cast(type, index(1)) * bin +
                    (cast(type, floor_div(index(2), 2)) + 0.5) * bin / cast(type, max(count, 1));
  const Formula is_outside =
      either(either(less(x, -1), less(last + 1, x)), at_most(count * 2, index(2)));
  const Formula inside = clamp(x, 0, last), below = of(Operation::Floor, inside),
                is_first = less(floor_mod(index(2), 2), 1);
  const Shape table = {regions, bins, samples.most * 2};
  samples.taps = {b.map(table, select(is_outside, size(-1),
                                      whole_place(select(is_first, below, min(below + 1, last))))),
                  b.map(table, select(is_outside, constant(type, 0),
                                      select(is_first, below + 1 - inside, inside - below)))};
  return samples;
}

// As ONNX defines it, the largest is that of the weighted taps, and not of the samples.
Results roi_align(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 4);
  op.check_rank(1, 2);
  const Shape image = op.shape(0);
  b.require_equal(op.shape(1)[1], 4, "the count of each region's numbers");
  const Shape shape = {op.shape(1)[0], image[1],
                       checked_int(op.integer("output_height", 1), 1, "output_height"),
                       checked_int(op.integer("output_width", 1), 1, "output_width")};
  const ValueId items = checked_indices(op, b.reshape(op.input(2), {shape[0]}), image[0]);
  const BinSamples rows = bin_samples(op, 2, shape[2]), columns = bin_samples(op, 3, shape[3]);
  const Formula term = weighted_sample(
      b, op.input(0), {index_within(b.graph.element(items, {index(0)}), image[0]), index(1)},
      {rows.taps, columns.taps}, {{index(0), index(2), index(4)}, {index(0), index(3), index(5)}});
  const Formula down = b.graph.element(rows.counts, {index(0)}),
                across = b.graph.element(columns.counts, {index(0)});
  const Formula all = total(term->type);
  const Shape extents = {rows.most * 2, columns.most * 2};
  if (op.word("mode", {"avg", "max"}) == "avg")
    return {b.reduce(shape,
                     {Reducer::Sum, extents, term, all / cast(term->type, max(down * across, 1))})};
  const Formula is_sample = both(less(index(4), down * 2), less(index(5), across * 2));
  return {b.reduce(shape, {Reducer::Max, extents, select(is_sample, term, -HUGE_VAL),
                           select(less(size(0), down * across), all, 0)})};
}

// The samples of each output pixel become the channels of a 1x1 layer.
Results deformable_convolution(const Operator& op) {
  Builder& b = op.builder;
  const Windows windows = read_convolution(op, Op::Conv);
  const Problem& p = windows.problem;
  const int count = op.rank(0) - 2,
            offset_groups = checked_int(op.integer("offset_group", 1), 1, "offset_group");
  if (p.in_channels % offset_groups != 0)
    throw InputError("its channels cannot be divided among its offset groups");
  const Shape image = op.shape(0), filter = op.shape(1), kernel(filter.begin() + 2, filter.end());
  b.require_equal(image[1], p.in_channels, "the number of its input's channels");
  op.check_rank(2, op.rank(0));
  Shape shape = image;
  shape[1] = p.out_channels;
  for (int i = 0; i < count; ++i) {
    shape[i + 2] = output_extent(p, windows.axes[i], image[i + 2]);
    b.require_equal(op.shape(2)[i + 2], shape[i + 2], "a size of its offsets");
  }
  const Shape pixels(shape.begin() + 2, shape.end());
  const Dim points = element_count(pixels), taps = element_count(kernel);
  const ValueId offsets = b.reshape(op.input(2), {image[0], offset_groups, taps, count, points});
  const Formulas pixel = unflattened(index(1), pixels), tap = unflattened(index(3), kernel);
  const Formula channel = index(2) * p.group_inputs() + index(4);
  const std::int64_t channels_each = p.in_channels / offset_groups;
  const Formula own_group = floor_div(channel, channels_each);
  std::vector<Taps> axes;
  std::vector<Formulas> entries;
  for (int i = 0; i < count; ++i) {
    const Axis& axis = windows.axes[i];
    const Formula x =
        cast(op.type(2), pixel[i] * axis.stride + tap[i] * axis.dilation - axis.pad_begin) +
        b.graph.element(offsets, {index(0), index(2), index(3), size(i), index(1)});
    axes.push_back(linear_taps(b, {image[0], points, offset_groups, taps, 2}, x, index(4)));
    entries.push_back({index(0), index(1), own_group, index(3), index(5 + i)});
  }
  Formula finish = total(op.type(0));
  if (op.has_input(4))
    finish =
        finish * b.graph.element(b.reshape(op.input(4), {image[0], offset_groups, taps, points}),
                                 {index(0), own_group, index(3), index(1)});
  const ValueId samples =
      b.reduce({image[0], points, p.groups, taps, p.group_inputs()},
               {Reducer::Sum, Shape(count, 2),
                weighted_sample(b, op.input(0), {index(0), channel}, axes, entries), finish});
  const ValueId columns =
      b.transpose(b.reshape(samples, {image[0], points, taps * p.in_channels}), {0, 2, 1});
  const ValueId weights = b.reshape(
      b.transpose(b.reshape(op.input(1), {p.out_channels, p.group_inputs(), taps}), {0, 2, 1}),
      {p.out_channels, taps * p.group_inputs(), 1});
  const ValueId sum = op.as("Conv", {columns, weights, op.has_input(3) ? op.input(3) : kNoValue},
                            {{"group", std::int64_t{p.groups}}})[0];
  return {b.reshape(sum, shape)};
}

}  // namespace

Operators sampling_operators() {
  return {{"AffineGrid", affine_grid},
          {"DeformConv", deformable_convolution},
          {"GridSample", [](const Operator& op) { return Results{GridSample(op).lower()}; }},
          {"RoiAlign", roi_align}};
}

}  // namespace convc
