# The tool embeds these sources and compiles them for each library's target. Building them here as
# well gives them warnings, lint and sanitizers.
convc_component(runtime
  SOURCES src/buffers.c src/errors.c src/packed.c src/run.c src/tasks.c src/tensors.c
          src/model/bands.c src/model/run.c src/model/session.c src/model/sizes.c
          src/model/steps.c src/model/weights.c src/model/boxes.c src/model/stream.c
          src/model/tiles.c
          src/opencl/devices.c src/opencl/driver.c src/opencl/enqueue.c src/opencl/memory.c
          src/opencl/prepare.c src/opencl/program.c src/opencl/launch.c src/opencl/limits.c
          src/opencl/queues.c src/opencl/model_enqueue.c src/opencl/model_host.c
          src/opencl/model_prepare.c src/opencl/program_cache.c)
target_include_directories(convc_runtime PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
