convc_component(compiler
  SOURCES header.cpp library.cpp manifest.cpp native_backend.cpp pack_pipeline.cpp packed_layout.cpp
          planner.cpp portable_backend.cpp run_pipeline.cpp runtime_calls.cpp runtime_sources.cpp
          targets.cpp wrapper.cpp opencl_offload.cpp opencl_printer.cpp opencl_scalars.cpp
  PUBLIC convc_spec convc_runtime
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)
convc_use_halide_header(convc_compiler library.cpp native_backend.cpp pack_pipeline.cpp
  portable_backend.cpp run_pipeline.cpp runtime_calls.cpp
  opencl_offload.cpp opencl_printer.cpp opencl_scalars.cpp)

convc_embed_files(convc_compiler runtime_files "${PROJECT_SOURCE_DIR}/runtime"
  include/convc/convc.h include/convc/half.h include/convc/openmp.h include/convc/view.hpp
  src/buffers.c src/cpu_features.h src/errors.c src/layer.h src/packed.c src/run.c src/tasks.c
  src/tensors.c
  include/convc/opencl.h src/opencl/devices.c src/opencl/driver.c src/opencl/driver.h
  src/opencl/enqueue.c src/opencl/kernel.h src/opencl/memory.c src/opencl/prepare.c
  src/opencl/program.c src/opencl/program.h)
