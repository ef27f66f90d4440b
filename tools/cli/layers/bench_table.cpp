#include "tools/cli/layers/bench_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/layer/words.h"
#include "tools/cli/layers/table.h"

namespace convc {
namespace {

std::string milliseconds(double seconds) {
  return fmt::format("{:.4f}", seconds * 1e3);
}

std::string optional_keys(const KernelResult& kernel) {
  std::string json;
  if (!kernel.outcome.device.empty()) {
    json += fmt::format(R"(, "device": {:?}, "tensor_cores": {:?})", kernel.outcome.device,
                        kernel.outcome.choice.tensor_cores);
  }
  if (kernel.speedup) {
    json += fmt::format(R"(, "speedup": {:.4g}, "speedup_noise": {:.2g})", kernel.speedup->ratio,
                        kernel.speedup->noise);
  }
  if (!kernel.profile) return json;
  std::vector<std::string> stages;
  for (const StageShare& each : kernel.profile->stages) {
    stages.push_back(
        fmt::format("{:?}: {:.4g}", each.stage, each.share * kernel.outcome.median_seconds));
  }
  return json + fmt::format(R"(, "stage_seconds": {{{}}})", fmt::join(stages, ", "));
}

// These strings are identifiers or words of convc's own, so none needs escaping.
std::string json_entry(const KernelResult& kernel) {
  const Problem& problem = kernel.problem;
  const Outcome& outcome = kernel.outcome;
  const Plan& plan = kernel.plan;
  return fmt::format(
      R"({{"name": "{}", "seconds": {}, "least_seconds": {}, "runs": {}, "gflops": {:.6g}, )"
      R"("repeat": {}, "dtype": "{}", "algorithm": "{}", "precision": "{}", "schedule": "{}", )"
      R"("settings": "{}", "packed_bytes": {}, "workspace_bytes": {}, "l2_error": {:.3g}{}}})",
      problem.name, outcome.median_seconds, outcome.least_seconds, outcome.timed_runs,
      kernel.gflops(), problem.repeat, name_of(problem.dtype), algorithm_name(plan.format),
      word_for(kPrecisions, precision_of(plan.format)), plan.schedule, to_text(to_settings(plan)),
      outcome.prepared_size, outcome.workspace_size, kernel.l2_error, optional_keys(kernel));
}

}  // namespace

BenchTable::BenchTable(std::FILE* file, const Library& library,
                       const std::optional<Baseline>& baseline)
    : file_(file), width_(name_column_width(library)), baseline_(baseline) {
  print_row({"kernel", "method", "ms", "GFLOP/s", "repeat", "speedup"});
}

void BenchTable::print_row(const std::vector<std::string>& cells) const {
  fmt::print(file_, "{:<{}}  {:<17}  {:>10}  {:>8}  {:>6}{}\n", cells[0], width_, cells[1],
             cells[2], cells[3], cells[4], baseline_ ? "  " + cells[5] : "");
  std::fflush(file_);
}

void BenchTable::add(const KernelResult& kernel) const {
  const double seconds = kernel.outcome.median_seconds;
  print_row({kernel.problem.name, kernel.method, milliseconds(seconds),
             fmt::format("{:.1f}", kernel.gflops()), std::to_string(kernel.problem.repeat),
             kernel.speedup ? kernel.speedup->text() : "not in the baseline"});
  if (!kernel.profile) return;
  for (const StageShare& each : kernel.profile->stages) {
    fmt::print(file_, "  {:<{}}  {:>10}  {:>7.0f}%  {}\n", each.stage, width_ + 17,
               milliseconds(each.share * seconds), 100 * each.share, stage_meaning(each.stage));
  }
  fmt::print(file_, "  (sampled in a build that took {} ms)\n",
             milliseconds(kernel.profile->marked_seconds));
}

// The speedup covers the kernels that both runs have.
void BenchTable::add_total(const std::vector<KernelResult>& kernels) const {
  double operations = 0;
  Timing before;
  Timing after;
  for (const KernelResult& kernel : kernels) {
    const int repeat = kernel.problem.repeat;
    operations += repeat * kernel.problem.operations();
    if (!kernel.speedup) continue;
    const Timing& old = baseline_->kernels.at(kernel.problem.name);
    before.seconds += repeat * old.seconds;
    before.least_seconds += repeat * old.least_seconds;
    after.seconds += repeat * kernel.outcome.median_seconds;
    after.least_seconds += repeat * kernel.outcome.least_seconds;
  }
  const double seconds = total_seconds(kernels);
  print_row({"total", "", milliseconds(seconds), fmt::format("{:.1f}", operations / seconds / 1e9),
             "", after.seconds > 0 ? Speedup(before, after).text() : ""});
  if (kernels.empty() || kernels.front().outcome.device.empty()) return;
  fmt::print(file_, "on {}, with the data resident\n", kernels.front().outcome.device);
  for (const KernelResult& kernel : kernels) {
    const DeviceChoice& choice = kernel.outcome.choice;
    if (choice.is_notable()) fmt::print(file_, "{}", choice.text(kernel.problem.name));
  }
}

double total_seconds(const std::vector<KernelResult>& kernels) {
  double seconds = 0;
  for (const KernelResult& kernel : kernels) seconds += kernel.repeated_seconds();
  return seconds;
}

std::string bench_json(const Library& library, int threads, bool emulated,
                       const std::vector<KernelResult>& kernels) {
  std::vector<std::string> entries;
  entries.reserve(kernels.size());
  for (const KernelResult& kernel : kernels) entries.push_back(json_entry(kernel));
  return fmt::format(
      "{{\n  \"version\": 1,\n  \"name\": \"{}\",\n  \"target\": \"{}\",\n  \"threads\": {},\n"
      "  \"emulated\": {},\n  \"total_seconds\": {},\n  \"kernels\": [\n    {}\n  ]\n}}\n",
      library.name, library.target.name, threads, emulated, total_seconds(kernels),
      fmt::join(entries, ",\n    "));
}

}  // namespace convc
