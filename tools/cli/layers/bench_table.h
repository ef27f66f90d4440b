// What `convc bench` prints.
#pragma once

#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/report.h"

namespace convc {

class BenchTable {
 public:
  // Prints the heading. With a baseline there is a column of speedups.
  BenchTable(std::FILE* file, const Library& library, const std::optional<Baseline>& baseline);

  void add(const KernelResult& kernel) const;
  void add_total(const std::vector<KernelResult>& kernels) const;

 private:
  void print_row(const std::vector<std::string>& cells) const;

  std::FILE* file_;
  std::size_t width_;
  const std::optional<Baseline>& baseline_;
};

// With each kernel as often as it repeats.
double total_seconds(const std::vector<KernelResult>& kernels);

std::string bench_json(const Library& library, int threads, bool emulated,
                       const std::vector<KernelResult>& kernels);

}  // namespace convc
