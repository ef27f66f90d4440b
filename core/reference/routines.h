// What each Routine gives, said plainly. runtime/src/model/routines.c says it again, for speed.
#pragma once

#include "core/reference/interpreter.h"

namespace convc::ir {

// The result has its type and sizes, and holds zeros.
void run_routine(const Routine& routine, const ArrayOf& array_of, Array& result);

}  // namespace convc::ir
