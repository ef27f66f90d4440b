// Packing weights while compiling. This header leaves out Halide.
#pragma once

#include <string>
#include <vector>

#include "core/layer/plan.h"
#include "core/layer/spec.h"

namespace convc {

// The bytes that the kernel's pack function would give. Throws InputError where it would refuse.
std::string pack_on_host(const Problem& problem, const std::vector<Plan>& plans,
                         const Constants& constants);

}  // namespace convc
