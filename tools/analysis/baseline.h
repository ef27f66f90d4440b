// Compares times with those of an earlier `convc bench --json`.
#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace convc {

struct Timing {
  double seconds = 0;  // the median
  double least_seconds = 0;
};

struct Baseline {
  // Throws InputError, naming the file, unless it holds a benchmark's results.
  explicit Baseline(const std::filesystem::path& path);

  std::string target;
  int threads = 1;
  std::map<std::string, Timing> kernels;
};

struct Speedup {
  Speedup(const Timing& before, const Timing& after);

  // Such as "1.25 ±0.03 faster".
  [[nodiscard]] std::string text() const;

  double ratio;  // above 1 where `after` is faster
  double noise;  // of the ratio
};

}  // namespace convc
