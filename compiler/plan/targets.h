// The list of targets. Tests and benchmarks iterate over it.
#pragma once

#include <string>
#include <vector>

#include "core/layer/target.h"

namespace convc {

struct Platform;

const std::vector<Target>& all_targets();

// For programs that bring a schedule of their own. Call it before any target is looked up.
void add_target(Target target);

// Resolves "host". Throws InputError, listing the names, for an unknown one.
const Target& find_target(const std::string& name);

// The same for one of kSystems, where an empty name means the target's own. Throws InputError if
// the two do not go together.
Target find_target(const std::string& name, const std::string& system);

// The name of the target whose archives run on all of that system's usual machines.
std::string shipping_target(const std::string& system);

// The target's name, and its system's where that says more.
std::string target_label(const Target& target);

// That of its last schedule, which runs wherever the target does.
Platform platform_of(const Target& target);

// Whether this machine's processor runs the target's code without an emulator.
bool runs_natively(const Target& target);

// LLVM's name for the processor and the system.
std::string triple_of(const Target& target);

// The C compiler for the target unless the user names one: cc, aarch64-linux-gnu-gcc, or for other
// systems clang.
std::string default_cc(const Target& target);

}  // namespace convc
