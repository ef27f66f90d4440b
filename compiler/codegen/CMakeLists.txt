set(lowering
  library.cpp pack_pipeline.cpp run_pipeline.cpp runtime_calls.cpp
  cpp/cpp_backend.cpp cpp/printable.cpp cpu/cpu_backend.cpp cpu/objects.cpp cpu/wide_offsets.cpp
  model/kernel_pipeline.cpp model/model_library.cpp
  opencl/offload.cpp opencl/opencl_backend.cpp opencl/printer.cpp opencl/scalars.cpp
  opencl/values.cpp)
convc_component(codegen
  SOURCES backend.cpp c_text.cpp header.cpp manifest.cpp packed_layout.cpp public_names.cpp
          runtime_sources.cpp wrapper.cpp cpu/branch_protection.cpp cpu/apple_marks.cpp cpu/stack_probe.cpp
          model/kernel_cache.cpp model/kernel_spec.cpp model/model_manifest.cpp model/slots.cpp
          model/interface.cpp model/part_tables.cpp model/tables.cpp model/weights_file.cpp
          opencl/program.cpp
          ${lowering}
  PUBLIC convc_plan convc_runtime
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)
convc_use_halide_header(convc_codegen ${lowering})

convc_embed_files(convc_codegen opencl_sources "${CMAKE_CURRENT_SOURCE_DIR}/opencl" preamble.cl)
convc_embed_files(convc_codegen runtime_files "${PROJECT_SOURCE_DIR}/runtime"
  include/convc/convc.h include/convc/half.h include/convc/openmp.h include/convc/view.hpp
  src/buffers.c src/cpu_features.h src/errors.c src/layer.h src/packed.c src/run.c src/tasks.c
  src/tensors.c src/last_error.h src/system_features.h src/libc/libc.h src/libc/print.c
  include/convc/pool_system.h
  include/convc/model.h include/convc/pool.h include/convc/session.h src/model.h src/model/bands.c
  src/model/run.c src/model/session.c src/model/sizes.c src/model/steps.c src/model/weights.c
  include/convc/stream.h src/model/boxes.c src/model/parts.h src/model/stream.c src/model/tiles.c
  src/reals.h
  include/convc/opencl.h src/opencl/devices.c src/opencl/driver.c src/opencl/driver.h
  src/opencl/enqueue.c src/opencl/kernel.h src/opencl/memory.c src/opencl/prepare.c
  src/opencl/program.c src/opencl/program.h src/opencl/program_cache.c
  src/opencl/launch.c src/opencl/launch.h
  src/opencl/limits.c src/opencl/queues.c src/model/device_hold.h
  include/convc/opencl_model.h src/opencl/loaded_model.h src/opencl/model.h
  src/opencl/model_enqueue.c src/opencl/model_host.c src/opencl/model_prepare.c)
