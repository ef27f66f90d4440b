// Prints a lowered statement as an OpenCL C kernel.
#pragma once

#include <Halide.h>

#include <string>
#include <vector>

#include "compiler/codegen/opencl/program.h"

namespace convc {

struct KernelFrame;

struct OpenclKernel {
  std::string name;
  Halide::Internal::Stmt body;  // within one loop over work-groups and one over work-items
  // Its parameters, in the order that runtime/src/opencl/program.h gives.
  std::vector<KernelImage> images;  // the output comes last
  std::vector<std::string> buffers;
  std::vector<std::string> ints;
  int work_group_size = 1;
  // In place of the body. Its text may use $(name), $(head), which is the kernel's name and
  // parameters, $(offsets), which begins its body, and $(parameters) and $(arguments) for functions
  // that hold pieces. The kernel's last parameter is `rows`.
  const KernelFrame* frame = nullptr;
};

struct OpenclText {
  std::string source;
  std::vector<int> widest;  // for each image, the most elements that are loaded or stored at once
  int local_bytes = 0;
};

OpenclText print_opencl(const OpenclKernel& kernel);

}  // namespace convc
