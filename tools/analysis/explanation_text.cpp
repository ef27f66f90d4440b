#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/analysis/explanation.h"

namespace convc {
namespace {

// About what one core draws from main memory.
constexpr double kMemoryBytesPerCycle = 8;

std::string size_text(double bytes) {
  if (bytes < 1 << 10) return fmt::format("{} B", bytes);
  if (bytes < 1 << 20) return fmt::format("{:.1f} KiB", bytes / (1 << 10));
  return fmt::format("{:.1f} MiB", bytes / (1 << 20));
}

// Without the fields that hold their default.
std::string format_text(const Format& format) {
  Settings settings = to_settings(format);
  for (const auto& [name, value] : to_settings(Format{})) {
    if (name == "algorithm" || settings.at(name) == value) settings.erase(name);
  }
  return fmt::format("{:<8}  {}", algorithm_name(format), to_text(settings));
}

std::string candidates_text(const Explanation& e) {
  std::string text = fmt::format(
      "Candidates: the cheapest of {} Formats, each with its best knobs, by the cost model\n",
      e.formats_offered);
  for (const Candidate& candidate : e.candidates) {
    const bool chosen = to_settings(candidate.plan) == to_settings(e.plan);
    text += fmt::format("  {} {:9.4f} ms  {}\n", chosen ? '*' : ' ', candidate.seconds * 1e3,
                        format_text(candidate.plan.format));
  }
  if (!e.no_winograd.empty()) text += fmt::format("  No Winograd: {}\n", e.no_winograd);
  return text;
}

std::string plan_text(const Explanation& e) {
  const bool cheapest = to_settings(e.candidates.front().plan) == to_settings(e.plan);
  std::string text = fmt::format("Plan: {}, estimated at {:.4f} ms\n  {}\n",
                                 cheapest ? "the cheapest candidate" : "a stored one",
                                 e.estimated_seconds * 1e3, format_text(e.plan.format));
  for (const Knob& knob : e.knobs) {
    text += fmt::format("  {:<20}  {} ({} to {})\n",
                        fmt::format("{}={}", knob.name, e.plan.knobs.at(knob.name)), knob.meaning,
                        knob.lowest, knob.highest);
  }
  return text + fmt::format("  To build it again: --set \"{}\"\n", to_text(to_settings(e.plan)));
}

std::string memory_text(const Explanation& e) {
  return fmt::format("Memory\n  packed weights  {}\n  workspace       {}, and {} per thread\n",
                     size_text(e.packed_bytes), size_text(e.lowered.shared_workspace),
                     size_text(e.lowered.workspace_per_thread));
}

std::string roofline_text(const Explanation& e) {
  const double intensity = e.operations / e.traffic_bytes;
  std::string text = fmt::format(
      "Roofline\n  {:.4g} million direct operations over at least {}: {:.1f} per byte\n",
      e.operations / 1e6, size_text(e.traffic_bytes), intensity);
  for (const Throughput& model : e.throughputs) {
    const double ridge = 2 * model.peak_products_per_cycle / kMemoryBytesPerCycle;
    text += fmt::format("  {}: bound by {}; at {} bytes a cycle the ridge is at {:.1f} per byte\n",
                        model.cpu, intensity < ridge ? "memory" : "arithmetic",
                        kMemoryBytesPerCycle, ridge);
  }
  return text;
}

std::string mix_text(const std::vector<Instruction>& instructions) {
  InstructionMix mix(instructions);
  using Kind = InstructionKind;
  return fmt::format(
      "{} instructions: {} multiply, {} load, {} store, {} other vector, {} scalar, {} branch\n"
      "  spills and reloads: {} vector, {} scalar\n",
      instructions.size(), mix.counts[Kind::Multiply], mix.counts[Kind::Load],
      mix.counts[Kind::Store], mix.counts[Kind::Vector], mix.counts[Kind::Scalar],
      mix.counts[Kind::Branch], mix.vector_spills, mix.scalar_spills);
}

std::string hot_loop_text(const Explanation& e, bool with_assembly) {
  if (!e.hot_loop) {
    return fmt::format("Hot loop: none to show, since {}\n{}", e.not_modelled,
                       with_assembly ? e.lowered.opencl_source : "");
  }
  const HotLoop& hot = *e.hot_loop;
  std::string text = fmt::format("Hot loop: {}\n  {}", hot.name, mix_text(hot.body));
  if (!hot.around.empty()) {
    text += fmt::format("  Sums move to F32 every {} iterations, with {}", hot.iterations,
                        mix_text(hot.around));
  }
  for (const Throughput& model : e.throughputs) {
    text += fmt::format(
        "  {}, modelled by llvm-mca: {:.1f} cycles an iteration, {:.0f}% of the peak of {}\n",
        model.cpu, model.cycles / hot.iterations, 100 * model.share_of_peak(),
        e.peak_instruction.substr(0, e.peak_instruction.find(' ')));
  }
  if (!e.not_modelled.empty()) text += fmt::format("  No throughput: {}\n", e.not_modelled);
  for (std::size_t i = 0; with_assembly && i < hot.body.size(); ++i) {
    text += fmt::format("    {}{}\n", hot.body[i].text, hot.body[i].is_spill ? "  (spill)" : "");
  }
  return text;
}

}  // namespace

std::string explanation_text(const Explanation& e, const ExplainOptions& options) {
  return fmt::format("{}\n{}\nLoop nest\n  {}\n\n{}\n{}\n{}", candidates_text(e), plan_text(e),
                     fmt::join(e.lowered.loop_nest, "\n  "), memory_text(e), roofline_text(e),
                     hot_loop_text(e, options.with_assembly));
}

}  // namespace convc
