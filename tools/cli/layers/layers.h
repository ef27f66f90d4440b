// The commands on single layers, from a spec or picked out of a model.
#pragma once

#include "frontends/operators/layers/picked_layers.h"
#include "tools/cli/subject.h"

namespace convc {

// With only the kernels that --kernel names. A spec file has no steps.
PickedLayers load_layers(const Request& request);
Library plan_layers(const Request& request, Spec spec);
Library plan_layers(const Request& request);

void import_as_spec(const Request& request);
void run_layer(const Request& request);
void verify_layers(const Request& request);
void bench_layers(const Request& request);
void explain_layers(const Request& request);

}  // namespace convc
