# Two convc archives, one library of C++ source, and a Halide pipeline with its own runtime.
cmake_minimum_required(VERSION 3.28)
project(combined C CXX)

find_package(Halide REQUIRED COMPONENTS Halide)
find_package(convc 1.0 REQUIRED)

set(MODEL ../../../examples/onnx_model/edges.onnx CACHE STRING "The example's model")
convc_add_library(first SPEC ${MODEL} TARGET host OPTIONS --kernel strength)
convc_add_library(second SPEC ${MODEL} OPTIONS --prefix my_ --kernel my_strength --name other)
convc_add_library(third SPEC ${MODEL} TARGET cpp
                  OPTIONS --prefix portable_ --kernel portable_strength --name third)

add_executable(increment_generator increment_generator.cpp)
target_link_libraries(increment_generator PRIVATE Halide::Generator)
add_halide_library(increment FROM increment_generator)

add_executable(app app.c)
target_link_libraries(app PRIVATE first second third increment)
