// Fourier transforms, and the windows and filters that go with them. A short transform is a product
// with a constant matrix, and a long one is made of short ones.
#include <cmath>

#include "frontends/operators/convolutions.h"
#include "frontends/operators/loops.h"

namespace convc {
namespace {

using namespace ir;  // NOLINT(google-build-using-namespace)

constexpr std::int64_t kLongestDirect = 256, kLargestFactor = 32;
// Up to here, a matrix is quicker than the three transforms of Bluestein's method.
constexpr std::int64_t kLongestDirectPrime = 1024;

// e^(-2 pi i turns), with the real and the imaginary part along a last axis of 2.
ValueId unit_roots(Builder& b, DType type, std::vector<std::int64_t> sizes,
                   const std::function<double(std::int64_t)>& turns) {
  sizes.push_back(2);
  Array roots = Array::zeros(type, sizes);
  for (std::int64_t i = 0, count = roots.count() / 2; i < count; ++i) {
    roots.set(2 * i, std::cos(2 * M_PI * turns(i)));
    roots.set(2 * i + 1, -std::sin(2 * M_PI * turns(i)));
  }
  return b.graph.add_constant("roots", std::move(roots));
}

double share_of(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part % whole) / static_cast<double>(whole);
}

// Gives the real part of a number for 0, and its imaginary part for 1.
using Complex = std::function<Formula(int)>;

Complex complex_at(Builder& b, ValueId value, Formulas position) {
  position.emplace_back();
  return [&b, value, position](int part) mutable {
    position.back() = size(part);
    return part < b.shape(value).back().at({}) ? b.graph.element(value, position)
                                               : constant(b.type(value), 0);
  };
}

Formula complex_product(const Complex& x, const Complex& y, Formula part) {
  return select(less(part, 1), x(0) * y(0) - x(1) * y(1), x(0) * y(1) + x(1) * y(0));
}

// Cut or filled with zeros along axis 1.
ValueId with_length(Builder& b, ValueId signals, const Dim& length) {
  const Shape shape = b.shape(signals);
  const bool is_cut = (shape[1] - length).lowest() >= 0;
  return b.map({shape[0], length, shape[2]}, is_cut ? b.graph.element(signals)
                                                    : load_or(signals, b.type(signals), indices(3),
                                                              constant(b.type(signals), 0)));
}

ValueId conjugated(Builder& b, ValueId signals, Formula factor) {
  return b.map(b.shape(signals), b.graph.element(signals) *
                                     select(less(index(2), 1), factor, of(Operation::Neg, factor)));
}

// Each takes [rows, length, 1 or 2], and gives the first `bins` as [rows, bins, 2].
ValueId fourier(Builder& b, ValueId signals, const Dim& bins);

ValueId fourier_by_matrix(Builder& b, ValueId signals, std::int64_t bins) {
  const Shape shape = b.shape(signals);
  const std::int64_t length = shape[1].at({}), parts = shape[2].at({});
  // An imaginary input is a real one, turned back by three quarters.
  const ValueId matrix = unit_roots(b, b.type(signals), {length, parts, bins}, [&](std::int64_t i) {
    return share_of(i / bins / parts * (i % bins), length) +
           0.75 * static_cast<double>(i / bins % parts);
  });
  const ValueId rows = b.reshape(signals, {shape[0], length * parts});
  return b.reshape(multiply(b, rows, b.reshape(matrix, {length * parts, 2 * bins})),
                   {shape[0], bins, 2});
}

// Cooley and Tukey's method.
ValueId fourier_by_factors(Builder& b, ValueId signals, std::int64_t first, std::int64_t bins) {
  const Shape shape = b.shape(signals);
  const Dim& rows = shape[0];
  const std::int64_t length = shape[1].at({}), second = length / first,
                     outer_bins = (bins + first - 1) / first;
  const ValueId columns =
      b.transpose(b.reshape(signals, {rows, first, second, shape[2]}), {0, 2, 1, 3});
  const ValueId inner =
      b.reshape(fourier(b, b.reshape(columns, {rows * second, first, shape[2]}), first),
                {rows, second, first, 2});
  const ValueId twiddles = unit_roots(b, b.type(signals), {first, second}, [&](std::int64_t i) {
    return share_of(i / second * (i % second), length);
  });
  const ValueId turned = b.map({rows, first, second, 2},
                               complex_product(complex_at(b, inner, {index(0), index(2), index(1)}),
                                               complex_at(b, twiddles, indices(2, 1)), index(3)));
  const ValueId outer =
      b.reshape(fourier(b, b.reshape(turned, {rows * first, second, 2}), outer_bins),
                {rows, first, outer_bins, 2});
  return with_length(b, b.reshape(b.transpose(outer, {0, 2, 1, 3}), {rows, outer_bins * first, 2}),
                     bins);
}

// Bluestein's method makes it a convolution with a chirp, of a length that has factors.
ValueId fourier_by_chirp(Builder& b, ValueId signals, std::int64_t bins) {
  const DType type = b.type(signals);
  const std::int64_t length = b.shape(signals)[1].at({});
  std::int64_t padded = 1;
  while (padded < 2 * length) padded *= 2;
  const auto times = [&](ValueId left, ValueId right, const Dim& count) {
    return b.map({b.shape(left)[0], count, 2},
                 complex_product(complex_at(b, left, indices(2)), complex_at(b, right, indices(2)),
                                 index(2)));
  };
  const ValueId chirp = unit_roots(b, type, {1, padded}, [&](std::int64_t i) {
    return share_of(std::min(i, padded - i) * std::min(i, padded - i), 2 * length);
  });
  const Formula one = constant(type, 1);
  const ValueId spectrum =
      fourier(b, with_length(b, times(signals, chirp, length), padded), padded);
  const ValueId filtered = times(spectrum, fourier(b, conjugated(b, chirp, one), padded), padded);
  const ValueId back = fourier(b, conjugated(b, filtered, one), bins);
  return times(conjugated(b, back, one / static_cast<double>(padded)), chirp, bins);
}

ValueId fourier_by_sums(Builder& b, ValueId signals, const Dim& bins) {
  const Dim length = b.shape(signals)[1];
  const DType type = b.type(signals);
  const Formula angle = cast(type, index(0)) / cast(type, size(length)) * (-2 * M_PI);
  const ValueId roots = b.map(
      {length, 2}, select(less(index(1), 1), of(Operation::Cos, angle), of(Operation::Sin, angle)));
  const Formula turn = floor_mod(cast(DType::S64, index(1)) * cast(DType::S64, index(3)),
                                 cast(DType::S64, size(length)));
  const Formula term = complex_product(complex_at(b, signals, {index(0), index(3)}),
                                       complex_at(b, roots, {cast(DType::S32, turn)}), index(2));
  return b.reduce({b.shape(signals)[0], bins, 2}, {Reducer::Sum, {length}, term, {}});
}

ValueId fourier(Builder& b, ValueId signals, const Dim& bins) {
  const std::int64_t length = b.shape(signals)[1].constant().value_or(0);
  if (length == 0) return fourier_by_sums(b, signals, bins);
  std::int64_t factor = 1;
  for (std::int64_t each = 2; each * each <= length && (each <= kLargestFactor || factor == 1);
       ++each) {
    if (length % each == 0) factor = each;
  }
  if (length <= (factor == 1 ? kLongestDirectPrime : kLongestDirect))
    return fourier_by_matrix(b, signals, bins.at({}));
  return factor > 1 ? fourier_by_factors(b, signals, factor, bins.at({}))
                    : fourier_by_chirp(b, signals, bins.at({}));
}

void check_signal(const Operator& op, const Dim& parts) {
  if (!is_floating(op.type(0)) || (parts != 1 && parts != 2))
    throw InputError(
        "its input must be floats, with a last axis of 1 or 2 for real or complex numbers");
}

// A real signal's spectrum mirrors its first half.
ValueId mirrored(Builder& b, ValueId half, const Dim& length) {
  const ValueId first = with_length(b, half, length / 2 + 1);
  const Formula other = size(length) - index(1);
  const Formula part = b.graph.element(first, {index(0), min(index(1), other), index(2)});
  return b.map(
      {b.shape(half)[0], length, 2},
      select(both(less(other, index(1)), less(size(0), index(2))), of(Operation::Neg, part), part));
}

Results discrete_fourier(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 2, kMaxRank);
  const int last = op.rank(0) - 2;
  const int axis = axis_within(op.has_input(2) ? static_cast<std::int64_t>(op.fixed_number(2))
                                               : op.integer("axis", op.opset < 20 ? 1 : -2),
                               op.rank(0));
  if (axis > last) throw InputError("its axis is that of the real and imaginary parts");
  const bool inverts = op.integer("inverse", 0) != 0, is_half = op.integer("onesided", 0) != 0;
  const ValueId moved = with_axis_at(b, op.input(0), axis, last);
  Shape shape = b.shape(moved);
  check_signal(op, shape.back());
  const Dim length = op.has_input(1)      ? b.as_count(op.scalar(1))
                     : inverts && is_half ? shape[last] * 2 - 2
                                          : shape[last];
  b.require_positive(length, "the length of its transform");
  ValueId signals = b.reshape(
      moved, {element_count({shape.begin(), shape.end() - 2}), shape[last], shape.back()});
  if (inverts && is_half && shape.back() != 2)
    throw InputError("the half of a spectrum must be complex");
  signals = inverts && is_half ? mirrored(b, signals, length) : with_length(b, signals, length);
  const Formula one = constant(op.type(0), 1);
  shape[last] = is_half && !inverts ? length / 2 + 1 : length;
  ValueId result = fourier(b, inverts ? conjugated(b, signals, one) : signals, shape[last]);
  if (inverts) result = conjugated(b, result, one / cast(op.type(0), size(length)));
  shape.back() = inverts && is_half ? 1 : 2;
  if (shape.back() == 1) result = row_of(b, result, 2, 0);
  return {with_axis_at(b, b.reshape(result, shape), last, axis)};
}

Results short_time_fourier(const Operator& op) {
  Builder& b = op.builder;
  op.check_rank(0, 2, 3);
  Shape shape = op.shape(0);
  shape.resize(3, 1);
  check_signal(op, shape[2]);
  const Dim step = b.as_count(op.scalar(1));
  const Dim length = op.has_input(2)   ? element_count(op.shape(2))
                     : op.has_input(3) ? b.as_count(op.scalar(3))
                                       : shape[1];
  if (op.has_input(2) && op.has_input(3) && b.known(op.input(3)))
    b.require_equal(b.as_count(op.scalar(3)), length, "its frame_length");
  b.require_positive(step, "its frame_step");
  b.require_positive(length, "the length of its frames");
  b.require(shape[1], Requirement::Kind::AtLeast, length, "the length of its signal");
  const Dim count = (shape[1] - length) / step + 1,
            bins = op.integer("onesided", 1) != 0 ? length / 2 + 1 : length;
  // Frames come first, so that a stream's rows stay in order.
  Formula sample = b.graph.element(b.reshape(op.input(0), shape),
                                   {index(1), index(0) * size(step) + index(2), index(3)});
  if (op.has_input(2))
    sample = sample * b.graph.element(b.reshape(op.input(2), {length}), {index(2)});
  const ValueId frames = b.reshape(b.map({count, shape[0], length, shape[2]}, sample),
                                   {count * shape[0], length, shape[2]});
  return {
      b.transpose(b.reshape(fourier(b, frames, bins), {count, shape[0], bins, 2}), {1, 0, 2, 3})};
}

DType signal_type(const Operator& op) {
  return computed_type(dtype_of(ElementType{op.integer("output_datatype", 1)}));
}

// a - b cos(x) + c cos(2x)
Results cosine_window(const Operator& op, double a, double b, double c) {
  const Dim length = op.builder.as_count(op.scalar(0));
  const DType type = length.constant() || signal_type(op) == DType::F64 ? DType::F64 : DType::F32;
  const Formula x = cast(type, index(0)) * (2 * M_PI) /
                    cast(type, size(length - (op.integer("periodic", 1) != 0 ? 0 : 1)));
  Formula window = constant(type, a) - of(Operation::Cos, x) * b;
  if (c != 0) window = window + of(Operation::Cos, x * 2) * c;
  return {op.builder.map({length}, cast(signal_type(op), window))};
}

Results hamming_window(const Operator& op) {
  if (op.opset < 29) return cosine_window(op, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(op, op.real("alpha", 0.54F), op.real("beta", 0.46F), 0);
}

// Triangles between whole bins, which are evenly spaced on the scale of mels.
Results mel_weights(const Operator& op) {
  Builder& b = op.builder;
  const Dim filters = b.as_count(op.scalar(0)), length = b.as_count(op.scalar(1));
  const auto given = [&](std::size_t input) { return cast(DType::F64, op.scalar(input)); };
  const Formula low = of(Operation::Log1p, given(3) / 700),
                high = of(Operation::Log1p, given(4) / 700);
  const Formula hertz =
      of(Operation::Expm1,
         low + (high - low) / cast(DType::F64, size(filters + 2)) * cast(DType::F64, index(0))) *
      700;
  const ValueId edges = b.map(
      {filters + 2}, of(Operation::Floor, cast(DType::F64, size(length + 1)) * hertz / given(2)));
  const auto edge = [&](int offset) { return b.graph.element(edges, {index(1) + offset}); };
  const Formula bin = cast(DType::F64, index(0));
  const Formula slope = select(less(bin, edge(1)), (bin - edge(0)) / (edge(1) - edge(0)),
                               (edge(2) - bin) / (edge(2) - edge(1)));
  return {b.map(
      {length / 2 + 1, filters},
      cast(signal_type(op), select(equal(bin, edge(1)), constant(DType::F64, 1), max(slope, 0))))};
}

}  // namespace

Operators signal_operators() {
  return {{"BlackmanWindow", [](const Operator& op) { return cosine_window(op, 0.42, 0.5, 0.08); }},
          {"DFT", discrete_fourier},
          {"HammingWindow", hamming_window},
          {"HannWindow", [](const Operator& op) { return cosine_window(op, 0.5, 0.5, 0); }},
          {"MelWeightMatrix", mel_weights},
          {"STFT", short_time_fourier}};
}

}  // namespace convc
