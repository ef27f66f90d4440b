// A planned model's groups, steps and memory, with each step's share of the time: as a table, as
// JSON and as a web page.
#pragma once

#include <string>

#include "tools/harness/built_library.h"

namespace convc {

struct ModelReport {
  const ModelPlan& plan;
  // Without it, times are the cost model's estimates for the first variant.
  const Outcome* measured = nullptr;
  int threads = 1;
  bool is_emulated = false;
  bool shows_details = false;  // each step's formula, and each convolution's settings

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string json() const;
  [[nodiscard]] std::string html() const;
  // Also writes the page, unless its path is empty.
  void print(bool as_json, const std::string& page) const;
};

// Such as "3x3/2 depthwise direct" or "reduce".
std::string step_method(const ModelStep& step, int variant);
// The step's first node, safe to print, and at most `width` bytes.
std::string step_label(const ModelStep& step, std::size_t width = 44);

}  // namespace convc
