// The flags that treat an ONNX model as one function, and the way from those to its plan.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/codegen/model/model_library.h"
#include "compiler/onnx/whole_model.h"
#include "tools/cli/subcommand.h"

namespace convc {

struct SpecOptions;

struct WholeOptions {
  bool enabled = false;
  std::vector<std::string> shapes, from, to, kept_in_f32;
  double max_packed = 0;
  std::string pack;
  bool no_bands = false;
  bool dense = false;
  bool stream = false;
  int chunk = 0;
  std::string max_workspace;

  Flags flags();
  // Throws InputError if one of the others is given without --whole.
  void check_unused() const;
};

// Values of "NAME=1,3,?,?", by name. The name may be left out, and `?` gives -1 where it is
// allowed.
std::map<std::string, std::vector<std::int64_t>> parse_sizes(const std::string& flag,
                                                             const std::vector<std::string>& values,
                                                             bool allows_open);

// A model with the arrays that the user gave for its inputs, if any.
struct LoadedModel {
  std::string name;
  WholeModel model;
  std::vector<Array> inputs;
  std::int64_t stream_chunk = 0;  // that --typical gives
};

// `input_files` are values of --input. Their sizes become the typical ones.
LoadedModel load_whole(const SpecOptions& spec, const std::vector<std::string>& input_files = {});

// `threads` is 0 unless the user plans for a count. `run_threads` chooses among tuned plans.
ModelPlan plan_whole(const SpecOptions& spec, const LoadedModel& loaded, int threads = 0,
                     int run_threads = 1);

// With a progress bar on standard error.
ModelBuildOptions whole_build_options(const SpecOptions& spec);

void show_progress_bar(const char* doing, int done, int total);

}  // namespace convc
