// A Target is what users name on the command line: one archive for one kind of machine.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/layer/system.h"

namespace convc {

enum class Processor : std::uint8_t { X86, Arm, Any, Wasm };

struct Target {
  std::string name;
  std::string description;
  Processor processor = Processor::X86;
  // Best first. The archive holds a plan from each that applies, and picks one at run time.
  std::vector<std::string> schedules;

  System system = System::Linux;
};

}  // namespace convc
