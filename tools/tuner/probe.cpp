#include "tools/tuner/probe.h"

#include <fmt/format.h>

#include <cmath>

#include "tools/harness/random_data.h"

namespace convc {
namespace {

constexpr int kSampledPixels = 1024;
constexpr int kSamplesPerPixel = 8;

void repeat_after(std::int64_t period, Array& array) {
  const std::size_t bytes = period * size_of(array.dtype);
  for (std::size_t i = bytes; i < array.bytes.size(); ++i) array.bytes[i] = array.bytes[i - bytes];
}

}  // namespace

std::vector<Array*> arrays_of(Operands& operands) {
  std::vector<Array*> arrays = {&operands.constants.weights};
  if (operands.constants.bias) arrays.push_back(&*operands.constants.bias);
  arrays.push_back(&operands.input);
  if (operands.residual) arrays.push_back(&*operands.residual);
  return arrays;
}

Probe::Probe(const Problem& problem, std::int64_t period) {
  Random random(1);
  operands = random_operands(problem, data_kinds(problem.dtype)[0], random);
  if (period > 0) {
    for (Array* array : arrays_of(operands)) repeat_after(period, *array);
  }
  // One position in four lies on an edge, where tiles are partial.
  const auto position = [&](int size) {
    return random.integer(0, 3) == 0 ? random.integer(0, 1) * (size - 1)
                                     : random.integer(0, size - 1);
  };
  const Reference reference(problem, operands);
  for (int i = 0; i < kSampledPixels; ++i) {
    const int item = position(problem.batch);
    const int y = position(problem.out_height());
    const Reference::Pixel pixel = reference.pixel(item, y, position(problem.out_width()));
    for (int j = 0; j < kSamplesPerPixel; ++j) {
      const int channel = position(problem.out_channels);
      samples.push_back({pixel.index(channel), reference.value(pixel, channel)});
    }
  }
}

std::string Probe::fault(const Array& output, const ErrorSize& bound) const {
  const std::int64_t floats = is_quantized(output.dtype) ? 0 : output.count();
  for (std::int64_t i = 0; i < floats; ++i) {
    if (std::isfinite(output.get(i))) continue;
    return fmt::format("output {} is unwritten or not finite", position_text(output, i));
  }
  ErrorSum sum;
  for (const Sample& sample : samples) sum.add(output.get(sample.index), sample.value);
  const ErrorSize error = sum.relative();
  if (error.l2 <= bound.l2 && error.largest <= bound.largest) return {};
  return fmt::format("wrong answer: L2 error {:.2e}, largest {:.2e}", error.l2, error.largest);
}

}  // namespace convc
