// Windows grows a stack one page at a time, so a large frame must first touch its pages. LLVM calls
// Microsoft's routine for that, which MinGW lacks on x86. An archive therefore has its own.
#pragma once

#include <string>

namespace convc {

// The routine's assembly.
std::string stack_probe_source();

// The COFF object with its calls going to that routine.
std::string with_own_stack_probe(std::string object);

}  // namespace convc
