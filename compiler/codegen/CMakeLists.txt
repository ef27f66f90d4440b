convc_component(codegen OPTIMISE 1
  SOURCES backend.cpp c_text.cpp runtime_sources.cpp
          faces/face.cpp faces/layer_header.cpp faces/layers.cpp faces/manifest.cpp faces/model.cpp
          faces/model_functions.cpp faces/public_names.cpp
          kernels/kernel_cache.cpp kernels/kernel_spec.cpp opencl/program.cpp
          tables/part_tables.cpp tables/slots.cpp tables/tables.cpp
          weights/packed_layout.cpp weights/weights_file.cpp
  HALIDE_SOURCES
          build.cpp cpp/cpp_backend.cpp cpp/printable.cpp cpu/cpu_backend.cpp cpu/instructions.cpp
          cpu/wide_offsets.cpp kernels/fixed_rounding.cpp
          kernels/kernel_pipeline.cpp kernels/kernel_set.cpp kernels/pack_pipeline.cpp
          kernels/runtime_calls.cpp opencl/offload.cpp opencl/opencl_backend.cpp opencl/printer.cpp
          opencl/scalars.cpp opencl/values.cpp
  PUBLIC convc_plan convc_runtime
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)


convc_embed_files(convc_codegen opencl_sources "${CMAKE_CURRENT_SOURCE_DIR}/opencl" preamble.cl)
file(GLOB_RECURSE runtime CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/runtime"
     "${PROJECT_SOURCE_DIR}/runtime/*.[ch]" "${PROJECT_SOURCE_DIR}/runtime/*.hpp")
convc_embed_files(convc_codegen runtime_files "${PROJECT_SOURCE_DIR}/runtime" ${runtime})
