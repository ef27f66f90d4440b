cmake_minimum_required(VERSION 3.28)
project(convc VERSION 2.0.0 LANGUAGES NONE)

option(CONVC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(CONVC_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
set(CONVC_EXECUTABLE "" CACHE FILEPATH "In a subproject, a convc to use instead of building one")

include(cmake/convc_add_library.cmake)
if(NOT PROJECT_IS_TOP_LEVEL AND (CONVC_EXECUTABLE OR CMAKE_CROSSCOMPILING))
  include(cmake/host_tool.cmake)
  return()
endif()

enable_language(C CXX)
include(cmake/project_options.cmake)
include(cmake/embed_files.cmake)

include(cmake/find_halide.cmake)
include(cmake/find_llvm.cmake)
# ONNX's package uses protobuf's targets without looking for them.
set(CONVC_DEPENDENCIES CLI11 FlatBuffers fmt nlohmann_json Protobuf ONNX)
foreach(dependency IN LISTS CONVC_DEPENDENCIES)
  find_package(${dependency} REQUIRED)
endforeach()
# Halide and LLVM spend a sixth of their time in the C library's allocator.
find_package(mimalloc REQUIRED)

# Each folder uses only those before it.
foreach(folder IN ITEMS
    runtime
    core/llvm core/support core/layer core/graph core/reference
    generators/conv generators/ops
    schedules
    frontends/operators frontends/tflite frontends/onnx
    compiler/plan compiler/codegen
    tools/harness tools/analysis tools/tuner tools/quantizer tools/halide tools/cli)
  add_subdirectory(${folder})
endforeach()

add_executable(convc::convc ALIAS convc)

if(CONVC_INSTALL)
  include(cmake/install.cmake)
endif()

if(CONVC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(benchmarks/cpu)
  add_subdirectory(benchmarks/prices)
endif()
