cmake_minimum_required(VERSION 3.20)
project(custom_schedule C CXX)

find_package(convc REQUIRED COMPONENTS schedules)
add_executable(my_convc rows.cpp)
target_link_libraries(my_convc PRIVATE convc::cli convc::schedules)
# Halide.h is most of the time that an edit takes to compile.
target_precompile_headers(my_convc PRIVATE <Halide.h>)
