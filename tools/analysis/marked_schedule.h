// A schedule whose kernels tell profile/sampler.c which stage they are in.
#pragma once

#include <string>

namespace convc {

// Registers such a twin of the schedule, once, and returns its name.
std::string marked_schedule(const std::string& name);

}  // namespace convc
