// One self-contained page of a benchmark's results: a roofline plot, and a bar for each layer.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "tools/analysis/baseline.h"
#include "tools/analysis/profile.h"

namespace convc {

struct KernelResult {
  Problem problem;
  Plan plan;
  std::string method;
  Outcome outcome;  // without its output
  double l2_error = 0;
  std::optional<Speedup> speedup{};
  std::optional<Profile> profile{};

  [[nodiscard]] double repeated_seconds() const { return outcome.median_seconds * problem.repeat; }
  [[nodiscard]] double gflops() const {
    return problem.operations() / outcome.median_seconds / 1e9;
  }
};

struct Report {
  std::string title;
  std::string conditions;
  std::vector<KernelResult> kernels;
  std::map<std::string, double> arithmetic_roofs;  // GFLOP/s, by type
  double memory_roof = 0;                          // GB/s
};

std::string report_html(const Report& report);
std::string roofline_svg(const Report& report);

// Names a colour of the page's style sheet.
inline std::string kind_of(const KernelResult& kernel) {
  if (kernel.plan.format.algorithm == Algorithm::Winograd) return "winograd";
  return kernel.problem.op == Op::ConvTranspose ? "transposed" : "direct";
}

std::string escape_html(const std::string& text);

// A page in the style of all reports. `body` is HTML already.
std::string html_page(const std::string& title, const std::string& command,
                      const std::string& body);

}  // namespace convc
