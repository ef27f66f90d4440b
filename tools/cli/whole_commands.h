// What `run`, `verify`, `bench` and `explain` do with --whole.
#pragma once

#include "tools/cli/execution_options.h"
#include "tools/cli/spec_options.h"

namespace convc {

void run_whole(const SpecOptions& spec, const Execution& execution,
               const std::vector<std::string>& input_files,
               const std::vector<std::string>& output_files);

void verify_whole(const SpecOptions& spec, const Execution& execution,
                  const std::vector<std::string>& input_files, int seed);

void bench_whole(const SpecOptions& spec, const Execution& execution, double seconds, bool as_json,
                 const std::string& page);

void explain_whole(const SpecOptions& spec, int threads, bool as_json, const std::string& page);

}  // namespace convc
