// The file that `convc tune` writes and --tuning reads. docs/tuning.md describes it.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/tuner/record.h"

namespace convc {

// Throws InputError, naming the file, if it is damaged or has a newer version.
std::vector<TuningRecord> read_tuning(const std::filesystem::path& path);

// Each replaces the file atomically. store_record() keeps the records with other keys.
void write_tuning(const std::filesystem::path& path, const std::vector<TuningRecord>& records);
void store_record(const std::filesystem::path& path, const TuningRecord& record);

// The file need not exist.
std::optional<TuningRecord> load_record(const std::filesystem::path& path, const TuningKey& key);

// One line of JSON, for fitting cost models.
std::string log_line(const Problem& problem, const TuningKey& key, const Plan& plan,
                     double estimated_seconds, double seconds);

}  // namespace convc
