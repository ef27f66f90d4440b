// One entry of a spec's list of kernels.
#pragma once

#include "core/layer/problem.h"
#include "core/support/json_field.h"

namespace convc {

// Checks every key and limit. The files that the entry names are left to the caller.
Problem read_problem(const Field& kernel);

}  // namespace convc
