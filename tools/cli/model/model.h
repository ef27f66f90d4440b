// The commands on a whole model.
#pragma once

#include "frontends/onnx/import.h"
#include "tools/cli/subject.h"

namespace convc {

struct LoadedModel {
  std::string name;
  ImportedModel model;
  std::vector<Array> inputs;      // that --input gives, whose sizes have become the typical ones
  std::int64_t stream_chunk = 0;  // that --chunk or --typical gives
};

LoadedModel load_model(const Request& request);
ModelPlan plan_model(const Request& request, const LoadedModel& loaded);

void run_model(const Request& request);
void verify_model(const Request& request);
void bench_model(const Request& request);

}  // namespace convc
