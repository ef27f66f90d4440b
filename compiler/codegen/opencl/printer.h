// Prints a lowered statement as an OpenCL C kernel.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

namespace convc {

struct OpenclKernel {
  std::string name;
  Halide::Internal::Stmt body;  // within one loop over work-groups and one over work-items
  // Its parameters, in the order that runtime/src/opencl/program.h gives.
  std::vector<std::string> buffers;
  std::vector<std::string> ints;
  int work_group_size = 1;
  bool images_aligned = false;
};

struct OpenclText {
  std::string source;
  bool has_image_vectors = false;  // it loads or stores several elements of an image at once
};

// What every program begins with.
std::string opencl_preamble();
OpenclText print_opencl(const OpenclKernel& kernel);

}  // namespace convc
