#include "tools/tuner/bundle.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <sstream>

#include "core/support/error.h"
#include "tools/tuner/bundle/job.h"
#include "tools/tuner/probe.h"
#include "tools/tuner/rematch.h"
#include "tools/tuner/tuning_file.h"

namespace convc {

const std::map<std::string, std::string_view>& bundle_sources();

namespace {

namespace fs = std::filesystem;

static_assert(BUNDLE_REMATCH_ROUNDS == kRematchRounds && BUNDLE_FINALISTS == kFinalists);

// A prime, so that no stride of a tensor is likely to meet the same values again.
constexpr std::int64_t kPeriod = 16381;
constexpr double kRunLimitSeconds = 30;
const char* const kIndexFile = "bundle.json";

void build_measure(const std::string& cc, const fs::path& program) {
  const TemporaryFolder sources;
  for (const auto& [name, text] : bundle_sources()) {
    fs::create_directories((sources.path() / name).parent_path());
    replace_file(sources.path() / name, text);
  }
  Command command = split_command(cc);
  command.insert(command.end(), {"-O2", "-static", "-s", "-I", sources.path(), "-o", program,
                                 sources.path() / "tools/tuner/bundle/measure.c", "-lm"});
  run_checked(command);
}

// Also copies the candidates' programs into `folder`.
void write_job(const Problem& problem, const std::vector<BuiltCandidate>& built,
               const TuneOptions& options, const fs::path& folder, std::size_t number) {
  Probe probe(problem, kPeriod);
  Conditions conditions;
  conditions.threads = options.batch.execution.threads;
  conditions.timing_seconds = kTimingSeconds;
  const Sizes sizes = problem.output_sizes();
  const double limit = options.batch.execution.time_limit_seconds;
  bundle_job job{};
  job.request = built.front().runner->request_for(0, conditions);
  job.dtype = static_cast<int>(problem.dtype);
  job.outputs = sizes[0] * sizes[1] * sizes[2] * sizes[3];
  job.candidates = static_cast<std::int64_t>(built.size());
  job.samples = static_cast<std::int64_t>(probe.samples.size());
  job.time_limit_seconds = std::lround(std::ceil(limit > 0 ? limit : kRunLimitSeconds));

  std::string rest;
  std::map<const Runner*, std::string> programs;
  for (const BuiltCandidate& each : built) {
    const auto [program, is_new] =
        programs.emplace(each.runner.get(), fmt::format("./{}-{}.run", number, programs.size()));
    if (is_new) fs::copy_file(each.runner->program(), folder / program->second);
    const ErrorSize bound = error_bound(problem, each.plan.format);
    bundle_candidate candidate{{}, each.index, bound.l2, bound.largest};
    program->second.copy(candidate.program, sizeof candidate.program - 1);
    rest += bytes_of_struct(candidate);
  }
  for (const Probe::Sample& sample : probe.samples) {
    rest += bytes_of_struct(bundle_sample{sample.index, sample.value});
  }
  auto* operand = job.operands;
  for (const Array* array : arrays_of(probe.operands)) {
    operand->dims.rank = static_cast<int>(array->sizes.size());
    std::copy(array->sizes.begin(), array->sizes.end(), operand->dims.sizes);
    operand->size = static_cast<std::int64_t>(array->bytes.size());
    operand->stored = std::min(operand->size, kPeriod * size_of(array->dtype));
    rest.append(reinterpret_cast<const char*>(array->bytes.data()), (operand++)->stored);
  }
  replace_file(folder / fmt::format("{}.job", number), bytes_of_struct(job) + rest);
}

// Returns the layer's entry in bundle.json.
TuningRecord bundle_layer(const Problem& problem, const Plan& start, int count,
                          const TuneOptions& options, const fs::path& folder, std::size_t number) {
  Search search(problem, start.schedule, options.pinned_with(start));
  TuningRecord record = resume_record(problem, start, options, search);
  std::vector<Plan> plans = {start};
  for (const Measurement& leader : leaders(record, kFinalists)) {
    plans.push_back(plan_of(problem, start.schedule, leader.settings));
  }
  // The first bundle has no times to go by, so it explores around the start.
  if (!record.start.is_timed()) search.observe(start, search.estimate(start));
  for (const Plan& plan : search.propose(count)) plans.push_back(plan);

  BatchOptions batch = options.batch;
  batch.execution.runner = "env";  // any command makes the program independent of this machine
  std::vector<BuiltCandidate> built;
  record.candidates.clear();
  for (const BuiltCandidate& each : build_candidates(problem, plans, batch)) {
    if (built.empty() && !each.fault.empty()) {
      throw RunError("its starting plan failed: " + each.fault);
    }
    if (!each.fault.empty()) continue;
    built.push_back(each);
    record.candidates.push_back({brief_settings(each.plan)});
  }
  write_job(problem, built, options, folder, number);
  return record;
}

// Fills in the first measurements, and returns each candidate's times in the rematch.
std::vector<std::vector<double>> read_times(const fs::path& path, std::size_t number,
                                            std::vector<Measurement>& candidates) {
  if (!fs::exists(path)) {
    throw InputError(
        fmt::format("{} is missing; run the bundle's `measure` on the device, and "
                    "copy that file back",
                    path.string()));
  }
  std::vector<std::vector<double>> times(candidates.size());
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    std::istringstream words(line.substr(0, line.find('\r')));
    std::size_t job = 0, index = 0, round = 0;
    double seconds = 0;
    if (!(words >> job >> index >> round >> seconds) || (job == number && index >= times.size())) {
      throw InputError(fmt::format("{}: {:?} is not a time of this bundle", path.string(), line));
    }
    if (job != number) continue;
    if (round > 0 && seconds > 0) times[index].push_back(seconds);
    if (round > 0) continue;
    candidates[index].seconds = seconds;
    std::getline(words >> std::ws, candidates[index].fault);
  }
  return times;
}

}  // namespace

void write_bundle(const Library& start, int count, const TuneOptions& options,
                  const fs::path& folder, const std::function<void(const Problem&)>& on_layer) {
  if (fs::exists(folder) && !fs::is_empty(folder) && !fs::exists(folder / kIndexFile)) {
    throw InputError(fmt::format("--bundle {}: it exists and is not a bundle", folder.string()));
  }
  const fs::path parent = fs::absolute(folder / "..").lexically_normal();
  fs::create_directories(parent);
  const TemporaryFolder staged(parent);
  build_measure(options.batch.execution.cc, staged.path() / "measure");
  std::vector<TuningRecord> records;
  for (const PlannedKernel& planned : start.kernels) {
    const Problem& problem = planned.kernel.problem;
    const auto same = [&](const TuningRecord& old) { return old.key == options.key(problem); };
    if (std::any_of(records.begin(), records.end(), same)) continue;
    records.push_back(bundle_layer(problem, planned.plans.front(), count, options, staged.path(),
                                   records.size()));
    on_layer(problem);
  }
  write_tuning(staged.path() / kIndexFile, records);
  fs::create_directories(folder);
  // Earlier times, and jobs beyond the new last one, belong to other candidates.
  fs::remove(folder / "times.txt");
  fs::remove(folder / fmt::format("{}.job", records.size()));
  publish_files(staged.path(), folder);
}

TuningRecord import_bundle(const Problem& problem, const fs::path& folder, TuneOptions options) {
  std::vector<TuningRecord> bundled = read_tuning(folder / kIndexFile);
  const auto entry = std::find_if(bundled.begin(), bundled.end(), [&](const TuningRecord& each) {
    return each.key.layer == layer_key(problem);
  });
  if (entry == bundled.end()) throw InputError(fmt::format("it is not in {}", folder.string()));
  const std::vector<std::vector<double>> times =
      read_times(folder / "times.txt", entry - bundled.begin(), entry->candidates);
  if (!entry->candidates.at(0).fault.empty()) {
    throw RunError("its starting plan failed on the device: " + entry->candidates[0].fault);
  }
  if (times[0].size() < kRematchRounds) {
    throw InputError(fmt::format("{}: `measure` did not finish this layer", folder.string()));
  }

  options.batch.target.name = entry->key.target;
  options.device = entry->key.device;
  options.batch.execution.threads = entry->key.threads;
  Search search(problem, entry->schedule, options.pinned);
  TuningRecord record = resume_record(
      problem, plan_of(problem, entry->schedule, entry->start.settings), options, search);
  for (const Measurement& each : entry->candidates) {
    note_candidate(problem, plan_of(problem, entry->schedule, each.settings), each, options,
                   record);
  }
  record.start.seconds = median(times[0]);
  record.chosen = record.start;
  if (const std::vector<std::size_t> winners = clear_winners(times); !winners.empty()) {
    record.chosen = {entry->candidates[winners[0]].settings, median(times[winners[0]])};
  }
  record.finished = true;
  store_record(options.file, record);
  return record;
}

}  // namespace convc
