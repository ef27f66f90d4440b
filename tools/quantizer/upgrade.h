// Restates a model in an opset that has a scale for each channel.
#pragma once

#include "frontends/operators/translation.h"

namespace convc::quantizer {

// With only the nodes that its outputs need, in their order, and with its Constant nodes' tensors
// stored. Throws InputError for what has no such form.
SourceModel upgraded(const SourceModel& model, const Translation& translation);

}  // namespace convc::quantizer
