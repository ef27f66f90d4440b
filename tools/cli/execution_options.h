// The flags of the commands that build code and execute it.
#pragma once

#include <string>

#include "tools/cli/subcommand.h"
#include "tools/harness/built_library.h"

namespace convc {

Flag cc_flag(std::string& cc);

// Reports each kernel of the library on standard error as it is built.
BuildOptions with_progress(BuildOptions options, const Library& library, int jobs = 0);

struct ExecutionOptions : Execution {
  Flags flags();
};

}  // namespace convc
