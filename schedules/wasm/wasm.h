#pragma once

#include "schedules/cpu/cpu.h"

namespace convc {

Cpu wasm_simd();

}  // namespace convc
