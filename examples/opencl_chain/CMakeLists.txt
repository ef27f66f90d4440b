cmake_minimum_required(VERSION 3.20)
project(opencl_chain C)

find_package(convc REQUIRED)
find_package(OpenCL REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  convc_add_library(chain SPEC chain.json TARGET arm-opencl)
else()
  convc_add_library(chain SPEC chain.json TARGET opencl)
endif()
add_executable(opencl_chain main.c)
target_link_libraries(opencl_chain PRIVATE chain OpenCL::OpenCL)
