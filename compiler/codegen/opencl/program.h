// What lowering for OpenCL gives beside the host's function.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace convc {

// Mirrors convc_rt_program.
struct OpenclProgram {
  struct Stage {
    std::string entry;
    std::string aligned_entry;  // empty where alignment would change nothing
    int work_group_size = 1;
    int int_count = 0;
  };
  std::string source;
  std::vector<Stage> stages;
  std::vector<std::size_t> intermediate_bytes;
};

}  // namespace convc
