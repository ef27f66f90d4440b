// From a SPEC argument to planned kernels. Every command that takes a SPEC comes through here.
#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/library.h"
#include "core/layer/spec.h"
#include "tools/cli/model_options.h"
#include "tools/cli/subcommand.h"
#include "tools/cli/whole_options.h"

namespace convc {

struct SpecOptions {
  std::string path;
  std::string target;
  std::vector<std::string> kernels;  // empty means all
  std::vector<std::string> settings;
  std::string manifest;
  std::string tuning;
  std::string tuning_device;
  int tuning_threads = 0;
  ModelOptions model;
  std::vector<std::string> typical{};
  double max_error = 0;
  int jobs = 0;
  WholeOptions whole{};
  std::string system{};
  bool is_for_shipping = false;  // so its default target is not this machine's

  Flags flags();

  // What --target and --system name, or else the default.
  [[nodiscard]] Target chosen_target() const;
  // The spec with only the kernels that --kernel names.
  [[nodiscard]] Spec load() const { return load_model().spec; }
  // The same with all of an ONNX model's steps. A spec file has none.
  [[nodiscard]] Model load_model() const;
  [[nodiscard]] Settings fixed_settings() const;
  // Throws InputError for flags that contradict each other.
  void check_plannable() const;
  // `threads` chooses among a tuning file's plans.
  [[nodiscard]] Library plan(Spec spec, int threads = 1) const;

  // How an error about this kernel begins.
  [[nodiscard]] std::string place_of(const Problem& problem) const;
};

}  // namespace convc
