// No check here depends on a time: searches are pinned down until they can try everything.
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "compiler/plan/targets.h"
#include "tests/cli/workspace.h"
#include "tools/tuner/rematch.h"
#include "tools/tuner/tuned_plans.h"
#include "tools/tuner/tuner.h"
#include "tools/tuner/tuning_file.h"

namespace convc {
namespace {

const std::string kStoredLayer = R"("input": [1, 14, 14, 32], "out_channels": 32, "kernel": 3)";
const std::string kSmallLayer = R"("input": [1, 3, 7, 4], "out_channels": 8, "kernel": 3)";
const fs::path kVersion1 = source_path("tests/stored/1.0/layer.tuning.json");

// Pins all of the default plan but one knob, which has at least four values.
struct NarrowSearch {
  NarrowSearch() {
    const Problem problem = problem_from(kSmallLayer);
    const Plan plan = choose_plans(problem, find_target("host"), {{"algorithm", "direct"}})[0];
    std::string open;
    for (const Knob& knob : find_schedule(plan.schedule).knobs(problem, plan.format)) {
      if (knob.candidates.size() < 4 || (plans > 0 && knob.candidates.size() >= plans)) continue;
      plans = knob.candidates.size();
      open = knob.name;
    }
    REQUIRE(plans > 0);
    Settings pinned = to_settings(plan);
    pinned.erase(open);
    command = fmt::format("convc tune net.json -o t.json --set '{}' ", to_text(pinned));
  }

  std::size_t plans = 0;
  std::string command;
};

std::string faults_of(const TuningRecord& record) {
  std::string faults;
  for (const Measurement& each : record.candidates) faults += each.fault + '\n';
  return faults;
}

// The host's schedule, but `trouble` makes lowering abort or hang, and the cost model is blind.
class Troubled : public Schedule {
 public:
  static Plan plan(int trouble) {
    static const bool added = (add_schedule(std::make_unique<Troubled>()), true);
    REQUIRE(added);
    return rank_plans(problem_from(kSmallLayer), "troubled",
                      {{"trouble", std::to_string(trouble)}})[0]
        .plan;
  }

  [[nodiscard]] std::string name() const override { return "troubled"; }
  [[nodiscard]] Platform platform() const override { return host_.platform(); }
  [[nodiscard]] Offer offer(const Problem& problem) const override { return host_.offer(problem); }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& problem,
                                        const Format& format) const override {
    std::vector<Knob> all = host_.knobs(problem, format);
    all.push_back({"trouble", "", 0, 2, {0, 1, 2}});
    return all;
  }
  [[nodiscard]] CostModel cost_model(const Problem& problem, const Format& format) const override {
    return host_.cost_model(problem, format);
  }
  void apply(const Problem& problem, const Plan& plan, Lowering& lowering) const override {
    if (plan.knobs.at("trouble") == 1) std::abort();
    if (plan.knobs.at("trouble") == 2) pause();
    host_.apply(problem, plan, lowering);
  }

 private:
  const Schedule& host_ = find_schedule(find_target("host").schedules.back());
};

TEST_CASE("a tune skips bad candidates, survives an interruption and resumes", "[tuner]") {
  const Workspace here;
  const NarrowSearch search;
  here.write("net.json", spec_text(kSmallLayer));
  // The starting plan takes two runs, on each of the two occasions, and one after each fault.
  here.write("device", R"(echo >>runs
case $(wc -l <runs) in
  3) kill -SEGV $$ ;;
  5) "$1" | head -c -16; head -c 16 /dev/zero ;;
  7) kill -INT $PPID; exec sleep 60 ;;
  10) exec sleep 60 ;;
  *) exec "$1" ;;
esac
)");
  const std::string tune = search.command + "--seconds 900 --time-limit 5 --runner 'sh device' ";
  CHECK(here.run(tune).status == 128 + SIGINT);
  const TuningRecord interrupted = read_tuning(here.path("t.json")).at(0);
  CHECK_FALSE(interrupted.finished);
  CHECK(interrupted.candidates.size() == 3);
  CHECK(interrupted.chosen.settings == interrupted.start.settings);
  check_mentions(faults_of(interrupted), {"Segmentation fault", "wrong answer"});

  here.expect(0, tune + "--log log.jsonl", {"speedup", "total"});
  const TuningRecord resumed = read_tuning(here.path("t.json")).at(0);
  CHECK(resumed.finished);
  CHECK(resumed.key.device == "sh device");
  CHECK(resumed.candidates.size() == search.plans);
  CHECK(resumed.chosen.is_timed());
  check_mentions(faults_of(resumed), {"Segmentation fault", "wrong answer", "time limit"});
  const std::string log = read_file(here.path("log.jsonl"));
  CHECK(static_cast<std::size_t>(std::count(log.begin(), log.end(), '\n')) == search.plans - 3);
  check_mentions(log, {"estimated_seconds", "out_channels"});

  const std::string runs = read_file(here.path("runs"));
  here.expect(0, tune);
  CHECK(read_file(here.path("runs")) == runs);
  const Plan chosen = plan_of(problem_from(kSmallLayer), resumed.schedule, resumed.chosen.settings);
  here.expect(0, "convc bench net.json --tuning t.json --seconds 0.01 --json",
              {to_text(to_settings(chosen))});
}

TEST_CASE("a bundle is checked and timed without convc", "[tuner]") {
  const Workspace here;
  const std::string tune = NarrowSearch().command;
  here.write("net.json", spec_text(kSmallLayer));
  here.expect(2, tune + "--bundle .", {"not a bundle"});
  here.expect(0, tune + "--bundle b --candidates 2 --tuning-device board");
  here.expect(2, tune + "--import b", {"times.txt", "measure"});
  here.expect(0, "env -i b/measure");
  here.expect(0, tune + "--import b");
  const TuningRecord record = read_tuning(here.path("t.json")).at(0);
  CHECK(record.key.device == "board");
  CHECK(leaders(record, 9).size() == 2);
  CHECK(record.chosen.is_timed());

  // The job ends with the input, so this changes the answer and not what is expected.
  std::string job = read_file(here.path("b/0.job"));
  here.write("b/0.job", job.replace(job.size() - 64, 64, 64, '\0'));
  here.expect(0, "env -i b/measure");
  here.expect(1, tune + "--import b", {"wrong answer"});
}

TEST_CASE("an OpenCL tuning is keyed by the device's own name", "[tuner]") {
  const Workspace here;
  here.write("net.json", spec_text(kSmallLayer));
  here.expect(0, "convc tune net.json --target opencl --seconds 0.01 -o t.json");
  const TuningRecord record = read_tuning(here.path("t.json")).at(0);
  CHECK(record.chosen.is_timed());
  here.expect(0, "convc targets", {"0  " + record.key.device + " ("});
  here.expect(0, "convc explain net.json --target opencl --tuning t.json", {"work-groups of"});
}

TEST_CASE("a plan that crashes or hangs the compiler costs only itself", "[tuner]") {
  const Problem problem = problem_from(kSmallLayer);
  BatchOptions options{find_target("host"), {}};
  options.execution.cc = "cc";
  const auto built = build_candidates(problem, {Troubled::plan(1), Troubled::plan(0)}, options);
  check_mentions(built[0].fault, {"Aborted"});
  CHECK(built[1].runner != nullptr);
  options.build_limit_seconds = 1;
  check_mentions(build_candidates(problem, {Troubled::plan(2)}, options)[0].fault, {"time limit"});
}

TEST_CASE("the search finds a gain that the cost model cannot see", "[tuner]") {
  const Plan start = Troubled::plan(0);
  Search search(problem_from(kSmallLayer), "troubled", {});
  const auto truth = [&](const Plan& plan) {
    return search.estimate(plan) * (plan.knobs.at("trouble") == 2 ? 0.5 : 1);
  };
  search.observe(start, truth(start));
  std::set<Settings> tried = {to_settings(start)};
  double best = truth(start);
  for (int batch = 0; batch < 20; ++batch) {
    for (const Plan& plan : search.propose(3)) {
      CHECK(tried.insert(to_settings(plan)).second);
      search.observe(plan, truth(plan));
      best = std::min(best, truth(plan));
    }
  }
  CHECK(best <= truth(start) / 2);
}

TEST_CASE("only a clear and steady winner replaces the start", "[tuner]") {
  CHECK(clear_winners({{10, 10, 10, 10, 10},
                       {9.9, 9.9, 9.9, 9.9, 9.9},
                       {5, 5, 5, 11, 11},
                       {9, 9, 9, 9, 12},
                       {8, 8, 8, 8, 8},
                       {1, 1}}) == std::vector<std::size_t>{4, 3});
}

TEST_CASE("a tuning file of version 1 gives its plans, by device and threads", "[tuner]") {
  Problem renamed = problem_from(kStoredLayer + R"(, "repeat": 3)");
  renamed.name = "other";
  std::vector<std::string> notes;
  const auto format = [&](const std::string& device, int threads, const std::string& target) {
    const TunedPlans tuned(kVersion1, device, threads);
    return tuned.choose(renamed, find_target(target), {}, notes).back().format;
  };
  const Format first = format("", 1, "x86-avx2");
  CHECK(
      (first.algorithm == Algorithm::Winograd && first.tile_height == 2 && first.tile_width == 4));
  CHECK(format("Example", 4, "x86").vectors == 3);
  CHECK(format("Another", 1, "x86-avx2").vectors == 1);
  CHECK(notes.empty());
  CHECK(format("Example", 8, "x86-avx2").vectors == 3);
  check_mentions(notes.at(0), {"--threads 4, not 8"});
  CHECK(format("", 1, "arm-neon").lanes <= 4);
  check_mentions(notes.at(1), {"x86-avx2, not arm-neon", "default plan"});
  check_mentions(error_from([&] { format("Mali", 1, "x86"); }), {"Mali", "Example Processor"});
}

TEST_CASE("a damaged or newer tuning file is refused and left as it is", "[tuner]") {
  const Workspace here;
  const std::string text = read_file(kVersion1);
  here.write("net.json", spec_text(kStoredLayer));
  here.write("cut.json", text.substr(0, text.size() / 2));
  here.write("new.json", R"({"version": 2, "plans": []})");
  here.expect(2, "convc compile net.json -o out --tuning cut.json", {"cut.json"});
  here.expect(2, "convc tune net.json -o cut.json", {"cut.json"});
  CHECK(read_file(here.path("cut.json")) == text.substr(0, text.size() / 2));
  here.expect(2, "convc verify net.json --tuning new.json", {"new.json", "version 2"});
  here.expect(2, "convc tune net.json -o net.json", {"not a tuning file"});
  here.expect(2, "convc bench net.json --tuning missing.json", {"missing.json"});
  here.expect(2, "convc tune net.json -o t.json --target arm", {"emulator", "--runner"});

  std::string saved = "\xEF\xBB\xBF// ours\r\n";
  for (const char c : text) saved += c == '\n' ? "\r\n" : std::string(1, c);
  here.write("saved.json", saved);
  write_tuning(here.path("clean.json"), read_tuning(kVersion1));
  write_tuning(here.path("saved.json"), read_tuning(here.path("saved.json")));
  CHECK(read_file(here.path("saved.json")) == read_file(here.path("clean.json")));
}

}  // namespace
}  // namespace convc
