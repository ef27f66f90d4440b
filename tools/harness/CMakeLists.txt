convc_component(harness
  SOURCES built_library.cpp built_model.cpp comparison.cpp difference.cpp half_advice.cpp
          model_bounds.cpp model_verification.cpp random_data.cpp runner.cpp
          runner_program.cpp verification.cpp
  PUBLIC convc_codegen convc_reference)
set_source_files_properties(comparison.cpp random_data.cpp PROPERTIES COMPILE_OPTIONS -O2)

set(runner_files buffer.c buffer.h device.c device.h main.c model_main.c model_protocol.h protocol.h
                 timing.c timing.h model_device.c model_device.h model_pushes.c model_pushes.h queue.h)
convc_embed_files(convc_harness runner_sources "${CMAKE_CURRENT_SOURCE_DIR}/runner" ${runner_files})

# The tool compiles the runner for each library. This copy is for the compiler's warnings and lint.
add_library(convc_runner_objects OBJECT runner/buffer.c runner/device.c runner/main.c
            runner/model_device.c runner/model_main.c runner/model_pushes.c runner/timing.c)
target_compile_definitions(convc_runner_objects PRIVATE RUNNER_OPENCL)
target_include_directories(convc_runner_objects PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
