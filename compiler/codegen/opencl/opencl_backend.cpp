#include "compiler/codegen/opencl/opencl_backend.h"

#include "compiler/codegen/opencl/offload.h"
#include "compiler/codegen/pipelines.h"
#include "compiler/codegen/runtime_sources.h"
#include "schedules/lowering.h"

namespace convc {

HalfCodec OpenclBackend::half_codec(const Platform& /*platform*/) const {
  return opencl_half_codec();
}

void OpenclBackend::finish(const std::string& kernel, Lowering& lowering,
                           RunResources& resources) const {
  lowering.passes.emplace_back([&, kernel](const Halide::Internal::Stmt& body) {
    return offload_to_opencl(body, kernel, resources.images, lowering.frame.get(),
                             resources.program);
  });
}

void OpenclBackend::finish(const std::string& kernel, OpLowering& lowering,
                           RunResources& resources) const {
  lowering.passes.emplace_back([&, kernel](const Halide::Internal::Stmt& body) {
    return offload_to_opencl(body, kernel, resources.images, nullptr, resources.program);
  });
}

std::string OpenclBackend::wrapper_preamble() const {
  return runtime_declarations(true);
}

std::string OpenclBackend::header_includes() const {
  return "#include \"convc/opencl.h\"\n";
}

std::vector<PublicFunction> OpenclBackend::further_functions(const std::string& kernel) const {
  return {
      {"convc_status", kernel + "_prepare",
       "const convc_opencl_options* options, const void* packed, convc_opencl_kernel** prepared"}};
}

std::vector<Job> OpenclBackend::library_jobs(const Build& build) const {
  std::vector<Job> jobs = native_jobs(build);
  jobs.push_back({{}, [this, &build] {
                    build.compile("opencl.c", wrapper_preamble() + opencl_runtime_definitions());
                  }});
  return jobs;
}

}  // namespace convc
