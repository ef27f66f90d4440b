cmake_minimum_required(VERSION 3.28)
project(convc VERSION 1.0.0 LANGUAGES C CXX)

option(CONVC_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

include(cmake/project_options.cmake)
include(cmake/embed_files.cmake)
include(cmake/halide_header.cmake)

include(cmake/find_halide.cmake)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

if(CONVC_BUILD_TESTS)
  enable_testing()
endif()

add_subdirectory(spec)
add_subdirectory(reference)
add_subdirectory(runtime)
add_subdirectory(generators)
add_subdirectory(schedules)
add_subdirectory(compiler)
add_subdirectory(harness)
add_subdirectory(benchmarks/cpu)
add_subdirectory(importer)
add_subdirectory(cli)

if(CONVC_BUILD_TESTS)
  add_subdirectory(tests)
endif()
