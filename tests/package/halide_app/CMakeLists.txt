cmake_minimum_required(VERSION 3.28)
project(halide_app C CXX)

find_package(Halide 21 REQUIRED)
find_package(convc REQUIRED)

add_executable(app app.cpp)
target_compile_features(app PRIVATE cxx_std_17)
add_halide_runtime(runtime)
foreach(algorithm IN ITEMS direct winograd transposed)
  add_halide_library(${algorithm} FROM convc::halide_generators GENERATOR convc_${algorithm}
    USE_RUNTIME runtime DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/layers.json"
    PARAMS "spec=${CMAKE_CURRENT_SOURCE_DIR}/layers.json" kernel=${algorithm})
  target_link_libraries(app PRIVATE ${algorithm})
endforeach()
