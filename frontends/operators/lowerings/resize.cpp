// Resize and Upsample. Each axis gets a small table of the input positions and weights of its
// outputs, which folds to a constant where the sizes are fixed.
#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "frontends/operators/operator.h"
#include "runtime/src/reals.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

Formula real(const Dim& dim) {
  return cast(DType::F32, size(dim));
}

Formula number(double value) {
  return constant(DType::F32, value);
}

struct ResizedAxis {
  int axis = 0;
  Dim input, output;
  Ratio ratio;
  Formula scale;
  Formula start = number(0), end = number(1);  // of tf_crop_and_resize
};

class Resize {
 public:
  Resize(const Operator& op, bool is_early) : op_(op), b_(op.builder), is_early_(is_early) {
    mode_ = op.word("mode", {"nearest", "linear", "bilinear", "cubic"});
    transform_ =
        is_early
            ? "asymmetric"
            : op.word("coordinate_transformation_mode",
                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                       "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding_ = is_early ? "floor"
                         : op.word("nearest_mode",
                                   {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    crops_ = transform_ == "tf_crop_and_resize";
    antialiases_ = op.integer("antialias", 0) != 0;
  }

  [[nodiscard]] ValueId lower() const {
    std::vector<ResizedAxis> axes = read_axes();
    const auto is_unchanged = [&](const ResizedAxis& a) {
      return a.ratio.over == a.ratio.under && !crops_;
    };
    axes.erase(std::remove_if(axes.begin(), axes.end(), is_unchanged), axes.end());
    ValueId value = op_.input(0);
    if (mode_ == "nearest") {
      Shape shape = op_.shape(0);
      Formulas position = indices(op_.rank(0));
      for (const ResizedAxis& a : axes) {
        shape[a.axis] = a.output;
        position[a.axis] = nearest_position(a);
      }
      value = b_.map(shape, op_.element(0, position));
    } else {
      value = b_.map(op_.shape(0),
                     cast(op_.type(0) == DType::F64 ? DType::F64 : DType::F32, op_.element(0)));
      for (auto a = axes.rbegin(); a != axes.rend(); ++a) value = interpolate(value, *a);
    }
    Formula result = b_.graph.element(value);
    for (const ResizedAxis& a : crops_ ? axes : std::vector<ResizedAxis>()) {
      const Formula x = source(a, index(a.axis));
      result = select(ir::apply(Operation::Or, {less(x, 0), less(real(a.input - 1), x)}),
                      cast(result->type, number(op_.real("extrapolation_value", 0))), result);
    }
    return b_.map(b_.shape(value), in_own_type(result));
  }

 private:
  // ONNX Runtime truncates plain linear results. The rest round and saturate, as ONNX defines.
  [[nodiscard]] Formula in_own_type(Formula result) const {
    const DType type = op_.type(0);
    if (is_floating(type) || result->type == type || (mode_ != "cubic" && !antialiases_))
      return cast(type, result);
    return is_quantized(type) ? ir::apply(Operation::Quantize, {result, constant(type, 0)})
                              : cast(type, ir::apply(Operation::Round, {result}));
  }

  [[nodiscard]] bool has_list(std::size_t input) const {
    return op_.has_input(input) && element_count(op_.shape(input)) != 0;
  }

  [[nodiscard]] std::vector<ResizedAxis> read_axes() const {
    const std::vector<int> named = op_.has("axes") ? axes_within(op_.integers("axes"), op_.rank(0))
                                                   : axis_range(0, op_.rank(0));
    const bool by_size = !is_early_ && has_list(3);
    const std::size_t list = by_size ? 3 : is_early_ ? 1 : 2;
    SizeValues given;
    if (op_.has("scales")) {
      for (const float scale : op_.reals("scales"))
        given.push_back(SizeValue::of(DType::F32, scale));
    } else {
      if (by_size == is_floating(op_.type(list)))
        throw InputError("its scales must be floats, and its sizes integers");
      // Scales in the data are loaded, as those are that follow from sizes.
      if (by_size || b_.known(op_.input(list))) given = op_.known(list);
      if (given.empty() && op_.shape(list) == Shape{static_cast<int>(named.size())})
        given.assign(named.size(), {Dim::symbol(0)});
    }
    if (given.size() != named.size()) throw InputError("it needs one scale or size for each axis");
    const int count = static_cast<int>(named.size());
    std::vector<ResizedAxis> axes;
    for (int i = 0; i < count; ++i) {
      const Dim input = op_.shape(0)[named[i]];
      ResizedAxis a{named[i], input, 0, {}, {}};
      if (by_size) {
        a.output = b_.as_size(given[i]);
        a.ratio = {a.output, input};
      } else {
        const auto bits = given[i].exact.constant();
        scale_by(bits ? number(convc_rt_real_value(*bits))
                      : cast(DType::F32, op_.element(list, {size(i)})),
                 given[i].ratio, a);
      }
      b_.require_source(input, a.output, "the size of an axis that it resizes");
      if (crops_ && has_list(1)) {
        if (op_.shape(1) != Shape{2 * count})
          throw InputError("its roi needs two numbers for each axis");
        a.start = cast(DType::F32, op_.element(1, {size(i)}));
        a.end = cast(DType::F32, op_.element(1, {size(i + count)}));
      }
      axes.push_back(a);
    }
    if (!by_size) return axes;
    keep_aspect_ratio(axes);
    for (ResizedAxis& a : axes) a.scale = real(a.ratio.over) / real(a.ratio.under);
    return axes;
  }

  // Runtimes multiply the size in F32, so 90 times 1.3 is 116. Scales that only repeat or halve are
  // exact at any size.
  void scale_by(Formula scale, const std::optional<Ratio>& ratio, ResizedAxis& a) const {
    const bool is_fixed = ratio && ratio->over.constant() && ratio->under.constant();
    a.scale = is_fixed && !scale.is(Operation::Constant)
                  ? number(static_cast<double>(*ratio->over.constant()) /
                           static_cast<double>(*ratio->under.constant()))
                  : scale;
    if (a.scale.is(Operation::Constant) && !(a.scale.real() > 0 && a.scale.real() < INT_MAX))
      throw InputError(fmt::format("it has a scale of {}", a.scale.real()));
    const std::int64_t under = is_fixed ? *ratio->under.constant() : 0;
    const bool is_exact =
        is_fixed && (under == 1 || (ratio->over == 1 && (under & (under - 1)) == 0));
    a.output =
        is_exact
            ? a.input * ratio->over / under
            : b_.as_count(cast(DType::S64, ir::apply(Operation::Floor, {real(a.input) * scale})));
    a.ratio = ratio.value_or(Ratio{a.output, a.input});
  }

  void keep_aspect_ratio(std::vector<ResizedAxis>& axes) const {
    const std::string policy =
        op_.word("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    if (policy == "stretch" || axes.empty()) return;
    Ratio chosen = axes[0].ratio;
    for (std::size_t i = 1; i < axes.size(); ++i) {
      const Dim held = chosen.over * axes[i].input;
      const Dim other = axes[i].output * chosen.under;
      chosen = {policy == "not_larger" ? min(held, other) : max(held, other),
                chosen.under * axes[i].input};
    }
    for (ResizedAxis& a : axes) {
      a.ratio = chosen;
      a.output = (a.input * chosen.over * 2 + chosen.under) / (chosen.under * 2);
    }
  }

  // The position in the input, as a float, that an output stands for.
  [[nodiscard]] Formula source(const ResizedAxis& a, Formula output) const {
    const Formula x = cast(DType::F32, output);
    const Formula centred = (x + 0.5) / a.scale - 0.5;
    const Formula last = real(a.input - 1);
    const Formula steps = real(max(a.output - 1, 1));
    const Formula is_single = less(size(a.output), 2);
    if (transform_ == "asymmetric") return x / a.scale;
    if (transform_ == "tf_half_pixel_for_nn") return (x + 0.5) / a.scale;
    if (transform_ == "align_corners") return x * last / steps;
    if (transform_ == "pytorch_half_pixel") return select(is_single, number(0), centred);
    if (transform_ == "half_pixel_symmetric") {
      return real(a.input) * 0.5 * (number(1) - real(a.output) / (a.scale * real(a.input))) +
             centred;
    }
    if (!crops_) return centred;
    return select(is_single, (a.start + a.end) * 0.5 * last,
                  a.start * last + x * (a.end - a.start) * last / steps);
  }

  [[nodiscard]] static Formula within(const ResizedAxis& a, Formula position) {
    return clamp(cast(DType::S32, position), 0, size(a.input - 1));
  }

  [[nodiscard]] Formula nearest_position(const ResizedAxis& a) const {
    const std::optional<Dim> factor = divide_exactly(a.ratio.over, a.ratio.under);
    const bool is_centred = transform_ == "half_pixel" || transform_ == "pytorch_half_pixel";
    const bool repeats = rounding_ == "floor"
                             ? transform_ == "asymmetric" || transform_ == "tf_half_pixel_for_nn"
                             : rounding_ != "ceil" && is_centred;
    if (repeats && factor && factor->constant()) return floor_div(index(a.axis), size(*factor));
    const Formula x = source(a, index(0));
    const auto down = [](Formula f) { return ir::apply(Operation::Floor, {f}); };
    const auto up = [](Formula f) { return ir::apply(Operation::Ceil, {f}); };
    // As in ONNX Runtime, what F32's rounding has moved off a tie still counts as one.
    constexpr double kTie = 1e-6;
    const Formula beyond_half = x - down(x) - 0.5;
    const Formula goes_up = rounding_ == "round_prefer_floor" ? less(number(kTie), beyond_half)
                                                              : less(number(-kTie), beyond_half);
    Formula rounded = rounding_ == "floor"  ? down(x)
                      : rounding_ == "ceil" ? up(x)
                                            : select(goes_up, up(x), down(x));
    if (is_early_) rounded = select(less(a.scale, 1), up(x), rounded);
    return b_.graph.element(b_.map({a.output}, within(a, rounded)), {index(a.axis)});
  }

  [[nodiscard]] Formula weight_at(Formula distance) const {
    const Formula d = ir::apply(Operation::Abs, {distance});
    if (mode_ != "cubic") return max(number(1) - d, 0);
    const double a = op_.real("cubic_coeff_a", -0.75F);
    return select(less(d, 1), (d * (a + 2) - (a + 3)) * d * d + 1,
                  select(less(d, 2), (d - 1) * (d - 2) * (d - 2) * a, 0));
  }

  [[nodiscard]] ValueId interpolate(ValueId input, const ResizedAxis& a) const {
    const bool excludes = op_.integer("exclude_outside", 0) != 0;
    Dim radius = mode_ == "cubic" ? 2 : 1;
    if (antialiases_) radius = max(divide_up(radius * a.ratio.under, a.ratio.over), radius);
    const Shape table = {a.output, radius * 2};
    const Formula x = source(a, index(0));
    const Formula tap =
        ir::apply(Operation::Floor, {x}) + cast(DType::F32, index(1) - size(radius - 1));
    Formula weight = weight_at(antialiases_ ? (tap - x) * min(a.scale, 1) : tap - x);
    if (excludes)
      weight = select(ir::apply(Operation::Or, {less(tap, 0), less(real(a.input - 1), tap)}),
                      number(0), weight);
    if (antialiases_ || excludes)
      weight = weight / b_.graph.element(b_.reduce_axes(Reducer::Sum, table, {1}, weight));

    const int rank = b_.rank(input);
    const Formulas entry = {index(a.axis), index(rank)};
    Formulas position = indices(rank);
    position[a.axis] = b_.graph.element(b_.map(table, within(a, tap)), entry);
    Shape shape = b_.shape(input);
    shape[a.axis] = a.output;
    const Formula factor = cast(b_.type(input), b_.graph.element(b_.map(table, weight), entry));
    return b_.reduce(shape,
                     {Reducer::Sum, {table[1]}, b_.graph.element(input, position) * factor, {}});
  }

  const Operator& op_;
  Builder& b_;
  bool is_early_;  // Upsample, or Resize of opset 10
  bool crops_ = false, antialiases_ = false;
  std::string mode_, transform_, rounding_;
};

}  // namespace

Operators resize_operators() {
  return {{"Resize", [](const Operator& op) { return Results{Resize(op, op.opset < 11).lower()}; }},
          {"Upsample", [](const Operator& op) { return Results{Resize(op, true).lower()}; }}};
}

}  // namespace convc
