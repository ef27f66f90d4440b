#include "tools/analysis/roofline.h"
#include "compiler/plan/targets.h"
#include "schedules/schedule.h"

#include <functional>
#include <numeric>

namespace convc {
namespace {

Problem pointwise(int height, int width, int channels) {
  Problem problem;
  problem.height.size = height;
  problem.width.size = width;
  problem.in_channels = problem.out_channels = channels;
  return problem;
}

}  // namespace

double least_traffic(const Problem& problem, double packed_bytes) {
  const auto count = [](const Sizes& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<>());
  };
  const double outputs = count(problem.output_sizes()) * (problem.residual ? 2 : 1);
  return (count(problem.input_sizes()) + outputs) * size_of(problem.dtype) + packed_bytes;
}

Problem arithmetic_probe(const Problem& like, const Target& target) {
  // A CPU wants it in its cache, and a GPU wants enough of it to fill every core.
  Problem probe =
      platform_of(target).runs_bands ? pointwise(10, 24, 256) : pointwise(128, 128, 512);
  probe.dtype = like.dtype;
  probe.weights_dtype = like.weights_dtype;
  probe.precision = like.precision;
  probe.quantization = like.quantization;
  probe.quantization.weight_scales.resize(1);
  probe.quantization.weight_zero_points.resize(1);
  return probe;
}

Problem memory_probe() {
  Problem probe = pointwise(384, 512, 64);
  probe.groups = probe.in_channels;
  return probe;
}

}  // namespace convc
