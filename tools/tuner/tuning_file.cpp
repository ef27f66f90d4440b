#include "tools/tuner/tuning_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/layer/spec.h"
#include "core/support/error.h"
#include "core/support/files.h"
#include "core/support/json_field.h"

namespace convc {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int kTuningVersion = 1;

std::string one_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string measurement_text(const Measurement& measurement) {
  std::string outcome;
  if (measurement.seconds > 0) outcome = fmt::format("\"seconds\": {:.5g}, ", measurement.seconds);
  if (!measurement.fault.empty()) outcome = "\"fault\": " + one_line(measurement.fault) + ", ";
  return fmt::format("{{{}\"settings\": {}}}", outcome, one_line(to_text(measurement.settings)));
}

// One line for each candidate keeps the file readable, and its changes small.
std::string record_text(const TuningRecord& record) {
  std::vector<std::string> candidates;
  candidates.reserve(record.candidates.size());
  for (const Measurement& each : record.candidates) {
    candidates.push_back("\n        " + measurement_text(each));
  }
  return fmt::format(
      R"(    {{
      "kernel": {},
      "layer": {},
      "target": {},
      "device": {},
      "threads": {},
      "schedule": {},
      "chosen": {},
      "start": {},
      "spent_seconds": {:.1f},
      "finished": {},
      "candidates": [{}
      ]
    }})",
      one_line(record.kernel), record.key.layer, one_line(record.key.target),
      one_line(record.key.device), record.key.threads, one_line(record.schedule),
      measurement_text(record.chosen), measurement_text(record.start), record.spent_seconds,
      record.finished, fmt::join(candidates, ","));
}

Measurement read_measurement(const Field& field) {
  Measurement measurement;
  const Field settings = field.at("settings");
  try {
    measurement.settings = parse_settings(settings.text());
  } catch (const InputError& error) {
    settings.fail(error.what());
  }
  if (const auto seconds = field.find("seconds")) measurement.seconds = seconds->real();
  if (const auto fault = field.find("fault")) measurement.fault = fault->text();
  return measurement;
}

// The layer is read as a spec is, so that its key survives reformatting and later releases.
TuningRecord read_record(const Field& field, const Json& layer, const fs::path& path) {
  const Spec spec = parse_spec(one_line({{"kernels", Json::array({layer})}}), path);
  TuningRecord record;
  record.key = {layer_key(spec.kernels[0].problem), field.at("target").text(),
                field.at("device").text(), field.at("threads").integer(1)};
  record.kernel = field.at("kernel").text();
  record.schedule = field.at("schedule").text();
  record.chosen = read_measurement(field.at("chosen"));
  record.start = read_measurement(field.at("start"));
  record.spent_seconds = field.at("spent_seconds").real();
  record.finished = field.at("finished").boolean();
  const Field candidates = field.at("candidates");
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    record.candidates.push_back(read_measurement(candidates.item(i)));
  }
  return record;
}

std::vector<TuningRecord> read_if_present(const fs::path& path) {
  return fs::exists(path) ? read_tuning(path) : std::vector<TuningRecord>{};
}

}  // namespace

std::vector<TuningRecord> read_tuning(const fs::path& path) {
  const std::string text = read_file(path);
  const Field root = Field::parse(text, path.string());
  // A manifest and a benchmark's results have a version too.
  if (!root.is_object() || !root.find("version") || root.find("kernels")) {
    throw InputError(fmt::format("{}: not a tuning file of `convc tune`", path.string()));
  }
  if (const int version = root.at("version").integer(1); version > kTuningVersion) {
    throw InputError(fmt::format("{}: it has version {}, and this convc reads up to {}",
                                 path.string(), version, kTuningVersion));
  }
  const Field tunings = root.at("tunings");
  const Json document = Json::parse(text, nullptr, true, /*ignore_comments=*/true);
  std::vector<TuningRecord> records;
  for (std::size_t i = 0; i < tunings.size(); ++i) {
    if (!tunings.item(i).at("layer").is_object()) tunings.item(i).fail("expected a layer's spec");
    records.push_back(read_record(tunings.item(i), document["tunings"][i]["layer"], path));
  }
  return records;
}

void write_tuning(const fs::path& path, const std::vector<TuningRecord>& records) {
  std::vector<std::string> texts;
  texts.reserve(records.size());
  for (const TuningRecord& record : records) texts.push_back(record_text(record));
  replace_file(path, fmt::format("{{\n  \"version\": {},\n  \"tunings\": [\n{}\n  ]\n}}\n",
                                 kTuningVersion, fmt::join(texts, ",\n")));
}

void store_record(const fs::path& path, const TuningRecord& record) {
  std::vector<TuningRecord> records = read_if_present(path);
  const auto same = std::find_if(records.begin(), records.end(),
                                 [&](const TuningRecord& old) { return old.key == record.key; });
  (same == records.end() ? records.emplace_back() : *same) = record;
  write_tuning(path, records);
}

std::optional<TuningRecord> load_record(const fs::path& path, const TuningKey& key) {
  for (const TuningRecord& record : read_if_present(path)) {
    if (record.key == key) return record;
  }
  return std::nullopt;
}

std::string log_line(const Problem& problem, const TuningKey& key, const Plan& plan,
                     double estimated_seconds, double seconds) {
  return one_line({{"layer", Json::parse(to_json_text(problem))},
                   {"device", key.device},
                   {"threads", key.threads},
                   {"schedule", plan.schedule},
                   {"settings", to_text(to_settings(plan))},
                   {"estimated_seconds", estimated_seconds},
                   {"seconds", seconds}}) +
         '\n';
}

}  // namespace convc
