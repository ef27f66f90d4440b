// One entry of a spec's list of kernels.
#pragma once

#include "spec/json_field.h"
#include "spec/problem.h"

namespace convc {

// Checks every key and limit. The files that the entry names are left to the caller.
Problem read_problem(const Field& kernel);

}  // namespace convc
