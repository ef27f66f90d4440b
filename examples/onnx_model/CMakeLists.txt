cmake_minimum_required(VERSION 3.20)
project(onnx_model C)

find_package(convc REQUIRED)
convc_add_library(edges SPEC edges.onnx)

add_executable(find_edges main.c)
target_link_libraries(find_edges PRIVATE edges)
