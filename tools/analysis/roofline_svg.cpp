#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tools/analysis/report.h"
#include "tools/analysis/roofline.h"

namespace convc {
namespace {

constexpr double kLeft = 60, kRight = 880, kTop = 15, kBottom = 380;

// A logarithmic axis between two powers of two.
class Scale {
 public:
  Scale(const std::vector<double>& values, double from, double to)
      : low_(std::floor(std::log2(*std::min_element(values.begin(), values.end())) - 0.5)),
        high_(std::ceil(std::log2(*std::max_element(values.begin(), values.end())) + 0.25)),
        from_(from),
        to_(to) {}

  double operator()(double value) const {
    return from_ + (std::log2(value) - low_) / (high_ - low_) * (to_ - from_);
  }
  [[nodiscard]] std::vector<double> ticks() const {
    std::vector<double> values;
    for (int i = 0; i <= high_ - low_; ++i) values.push_back(std::exp2(low_ + i));
    return values;
  }

 private:
  double low_, high_, from_, to_;
};

double intensity(const KernelResult& kernel) {
  return kernel.problem.operations() /
         least_traffic(kernel.problem, static_cast<double>(kernel.outcome.prepared_size));
}

std::string label(double x, double y, const char* anchor, const std::string& text) {
  return fmt::format("<text x={:.0f} y={:.0f} text-anchor={}>{}</text>\n", x, y, anchor, text);
}

std::string axes(const Scale& x, const Scale& y) {
  std::string svg;
  for (const double tick : x.ticks()) {
    svg += fmt::format("<path class=grid d=\"M{:.1f} {}V{}\"/>", x(tick), kTop, kBottom);
    svg += label(x(tick), kBottom + 16, "middle", fmt::format("{:.6g}", tick));
  }
  for (const double tick : y.ticks()) {
    svg += fmt::format("<path class=grid d=\"M{} {:.1f}H{}\"/>", kLeft, y(tick), kRight);
    svg += label(kLeft - 6, y(tick) + 4, "end", fmt::format("{:.6g}", tick));
  }
  return svg + label((kLeft + kRight) / 2, kBottom + 36, "middle", "operations per byte") +
         "<g transform=\"rotate(-90)\">" + label(-(kTop + kBottom) / 2, 12, "middle", "GFLOP/s") +
         "</g>";
}

}  // namespace

std::string roofline_svg(const Report& report) {
  std::vector<double> across;
  std::vector<double> up;
  double longest = 0;
  for (const KernelResult& kernel : report.kernels) {
    across.push_back(intensity(kernel));
    up.push_back(kernel.gflops());
    longest = std::max(longest, kernel.repeated_seconds());
  }
  for (const auto& roof : report.arithmetic_roofs) {
    across.insert(across.end(),
                  {roof.second / report.memory_roof / 2, 2 * roof.second / report.memory_roof});
    up.insert(up.end(), {roof.second / 2, roof.second});
  }
  const Scale x(across, kLeft, kRight);
  const Scale y(up, kBottom, kTop);

  std::string svg =
      R"(<svg viewBox="0 0 900 425" role=img aria-label="Roofline plot">)" + axes(x, y);
  const double foot = std::max(x.ticks().front(), y.ticks().front() / report.memory_roof);
  const double foot_y = y(foot * report.memory_roof);
  svg += label(x(1.25 * foot) + 8, y(1.25 * foot * report.memory_roof) + 14, "start",
               fmt::format("memory: {:.3g} GB/s", report.memory_roof));
  for (const auto& [type, rate] : report.arithmetic_roofs) {
    svg += fmt::format("<path class=roof d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}H{}\"/>", x(foot), foot_y,
                       x(rate / report.memory_roof), y(rate), kRight);
    svg += label(kRight - 4, y(rate) - 6, "end", fmt::format("{}: {:.0f} GFLOP/s", type, rate));
  }
  for (const KernelResult& kernel : report.kernels) {
    const double share = kernel.repeated_seconds() / longest;
    svg += fmt::format(
        "<circle class={} cx={:.1f} cy={:.1f} r={:.1f}><title>{}: {:.1f} GFLOP/s at {:.1f} "
        "operations per byte</title></circle>\n",
        kind_of(kernel), x(intensity(kernel)), y(kernel.gflops()),
        std::max(3.0, 10 * std::sqrt(share)), escape_html(kernel.problem.name), kernel.gflops(),
        intensity(kernel));
  }
  return svg + "</svg>";
}

}  // namespace convc
