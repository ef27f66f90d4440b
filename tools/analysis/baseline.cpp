#include "tools/analysis/baseline.h"

#include <fmt/format.h>

#include <cmath>

#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/json_field.h"

namespace convc {
namespace {

// Two processes differ by about this much even where each one's samples agree, since their
// buffers lie elsewhere.
constexpr double kLeastNoise = 0.015;

double positive(const Field& field) {
  if (field.real() <= 0) field.fail("expected a time above 0");
  return field.real();
}

double noise_of(const Timing& timing) {
  return std::hypot(1 - timing.least_seconds / timing.seconds, kLeastNoise);
}

}  // namespace

Baseline::Baseline(const std::filesystem::path& path) {
  const Field root = Field::parse(read_file(path), path.string());
  if (!root.is_object() || !root.find("total_seconds")) {
    throw InputError(fmt::format("{}: not the output of `convc bench --json`", path.string()));
  }
  if (root.at("version").integer(1) > 1) root.at("version").fail("this convc reads up to 1");
  target = root.at("target").text();
  threads = root.at("threads").integer(1);
  const Field list = root.at("kernels");
  for (std::size_t i = 0; i < list.size(); ++i) {
    const Field kernel = list.item(i);
    kernels[kernel.at("name").text()] = {positive(kernel.at("seconds")),
                                         positive(kernel.at("least_seconds"))};
  }
}

Speedup::Speedup(const Timing& before, const Timing& after)
    : ratio(before.seconds / after.seconds),
      noise(ratio * std::hypot(noise_of(before), noise_of(after))) {}

std::string Speedup::text() const {
  const char* verdict = std::abs(ratio - 1) <= noise ? "same" : ratio > 1 ? "faster" : "slower";
  return fmt::format("{:.2f} ±{:.2f} {}", ratio, noise, verdict);
}

}  // namespace convc
