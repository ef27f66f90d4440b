cmake_minimum_required(VERSION 3.20)
project(upscaler C)

find_package(convc REQUIRED)
find_package(PNG REQUIRED)

# Everything but the code that runs the kernel.
add_library(upscaler_common OBJECT bicubic.c main.c)
target_link_libraries(upscaler_common PUBLIC PNG::PNG m)

convc_add_library(upscaler SPEC upscaler.json)
add_executable(upscale upscale_cpu.c)
target_link_libraries(upscale PRIVATE upscaler upscaler_common)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  convc_add_library(upscaler_opencl SPEC upscaler.json TARGET arm-opencl)
else()
  convc_add_library(upscaler_opencl SPEC upscaler.json TARGET opencl)
endif()
add_executable(upscale_opencl upscale_opencl.c)
target_link_libraries(upscale_opencl PRIVATE upscaler_opencl upscaler_common)
