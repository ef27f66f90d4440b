#include "tools/analysis/report.h"

#include <fmt/format.h>

#include <algorithm>

namespace convc {
namespace {

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --line: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
.note, small { opacity: .75; }
.direct { --kind: #2a7ab9; } .winograd { --kind: #d9730d; } .transposed { --kind: #2f9e6e; }
.key { margin-right: 1.2em; white-space: nowrap; }
.key::before { content: "\25cf  "; color: var(--kind); }
svg { width: 100%; font-size: 12px; } svg text { fill: currentColor; }
.grid { stroke: var(--line); } .roof { fill: none; stroke: currentColor; stroke-width: 1.5; }
circle { fill: var(--kind); fill-opacity: .75; } circle:hover { stroke: currentColor; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .6em; text-align: left; white-space: nowrap; border-bottom: 1px solid var(--line); }
.number { text-align: right; } .wide { width: 40%; min-width: 8rem; }
.bar { height: .9em; min-width: 1px; background: var(--kind); }
)";

std::string row(const KernelResult& kernel, double longest, bool with_speedup) {
  std::string stages;
  for (const StageShare& each : kernel.profile.value_or(Profile{}).stages) {
    stages += fmt::format("{}{} {:.0f}%", stages.empty() ? "" : ", ", each.stage, 100 * each.share);
  }
  const std::string speedup = kernel.speedup ? kernel.speedup->text() : "new";
  return fmt::format(
      "<tr class=\"{}\" title=\"{}\"><td>{}<td>{}<td class=number>{:.4f}<td class=number>{}"
      "<td class=number>{:.1f}{}<td class=wide><div class=bar style=\"width:{:.1f}%\"></div>"
      "<small>{}</small>\n",
      kind_of(kernel), escape_html(to_text(to_settings(kernel.plan))),
      escape_html(kernel.problem.name), kernel.method, kernel.outcome.median_seconds * 1e3,
      kernel.problem.repeat, kernel.gflops(), with_speedup ? "<td>" + speedup : "",
      100 * kernel.repeated_seconds() / longest, escape_html(stages));
}

}  // namespace

std::string escape_html(const std::string& text) {
  std::string escaped;
  for (const char c : text) {
    const bool special = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    escaped += special ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

std::string html_page(const std::string& title, const std::string& command,
                      const std::string& body) {
  return fmt::format(R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}: convc {1}</title>
<style>{2}</style>
<h1>{0}</h1>
{3}</html>
)",
                     escape_html(title), command, kStyle, body);
}

std::string report_html(const Report& report) {
  double longest = 0;
  double total = 0;
  bool with_speedup = false;
  for (const KernelResult& kernel : report.kernels) {
    longest = std::max(longest, kernel.repeated_seconds());
    total += kernel.repeated_seconds();
    with_speedup = with_speedup || kernel.speedup;
  }
  std::string rows;
  for (const KernelResult& kernel : report.kernels) rows += row(kernel, longest, with_speedup);
  return html_page(report.title, "bench",
                   fmt::format(R"(<p>{:.4g} ms in all. {}
<h2>Roofline</h2>
<p><span class="key direct">direct</span> <span class="key winograd">Winograd</span>
<span class="key transposed">transposed</span>
<span class=note>A dot's area follows the layer's time. Point at one for its name.</span></p>
{}
<p class=note>The roofs are the measured speeds of two convc kernels on this device: a dense matrix
product, and a pass over a large tensor. Rates count the direct algorithm's operations, so Winograd
can lie above the flat roof. A layer that fits in the cache can lie above the sloping one.
<h2>Layers</h2>
<div class=scroll><table>
<tr><th>kernel<th>method<th class=number>ms<th class=number>repeat<th class=number>GFLOP/s{}
<th>time × repeat
{}</table></div>
)",
                               total * 1e3, escape_html(report.conditions), roofline_svg(report),
                               with_speedup ? "<th>speedup" : "", rows));
}

}  // namespace convc
