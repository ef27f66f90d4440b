// All that a command line can say. commands.cpp has the flag of each field.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/support/error.h"
#include "core/support/json_field.h"
#include "frontends/operators/import_options.h"
#include "tools/harness/built_library.h"

namespace convc {

// Its functions throw InputError, naming the flag.
struct Request {
  using Texts = std::vector<std::string>;

  // What is read.
  std::string path, other_path;
  bool whole = false, layers = false;
  Texts kernels, constants, shapes, typical, from, to, kept_in_f32;
  std::string layout, dtype, precision, prefix;
  Texts pictures;
  std::string fit, mean, deviation, channels, region;
  int fill = -1;
  bool antialias = false;

  // How it is planned.
  std::string target, system;
  bool is_for_shipping = false;  // so its default target is not this machine's
  Texts settings;
  std::string manifest, tuning, tuning_device;
  int tuning_threads = 0, planned_threads = 0;
  double max_error = 0, max_packed = 0;
  bool no_bands = false, dense = false, stream = false, reproducible = false;
  int chunk = 0;
  std::string max_workspace;

  // How it is built and run.
  std::string name, pack, depfile;
  Texts emit;
  bool no_embed = false;
  int jobs = 0;
  Execution execution;
  Texts inputs, outputs;
  std::string weights, bias, residual;

  // What is checked and shown.
  std::string output;
  bool json = false, full = false, profile = false, with_assembly = false;
  int seed = 1, max_ulp = -1;
  double seconds = 0;
  std::string baseline, report, program, mca;
  int candidates = 0;
  Texts cpus;

  // How it is tuned.
  Texts start;
  bool restart = false;
  std::string log, bundle, timed_bundle;

  // How it is quantized.
  std::string calibration;
  double budget = 0.02;

  // Whether the path ends in .onnx or .tflite, in any case.
  [[nodiscard]] bool names_model() const;
  [[nodiscard]] ImportOptions import_options() const;
  // By input: what the flags say, or else what --plan records.
  [[nodiscard]] std::map<std::string, PictureSettings> picture_settings() const;
  // The fields of a convc_region.
  [[nodiscard]] std::optional<std::array<float, 5>> picture_region() const;
  // What --target and --system name, or else the default. It also checks that a plan can be made.
  [[nodiscard]] Target planned_target() const;
  [[nodiscard]] Settings fixed_settings() const;
  // The thread count that chooses among a tuning file's plans.
  [[nodiscard]] int tuned_threads() const;
  // With a progress bar on standard error.
  [[nodiscard]] BuildOptions build_options() const;
  // Such as `net.json: kernel "up1"`, with which an error about that kernel begins.
  [[nodiscard]] std::string place_of(const Problem& problem) const;
};

std::string lower_case(std::string text);

// Empty for a flag that was not given.
template <typename T>
std::optional<T> parse_word(const std::string& flag, const std::string& text, const Words<T>& words,
                            const char* expected) {
  for (const auto& [word, value] : words) {
    if (word == lower_case(text)) return value;
  }
  if (text.empty()) return std::nullopt;
  throw InputError(flag + " " + text + ": expected " + expected);
}

// Throws InputError for an output whose name promises another format than NumPy's.
void check_array_file(const std::string& path);

void show_progress_bar(const char* doing, int done, int total);

// Such as "1 step" or "2 steps".
std::string counted(std::size_t count, const std::string& noun);

}  // namespace convc
