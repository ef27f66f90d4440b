cmake_minimum_required(VERSION 3.20)
project(upscaler C)

find_package(convc REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PIXBUF REQUIRED IMPORTED_TARGET gdk-pixbuf-2.0)

set(options --layout nhwc --typical small=1,240,320,3 --max-workspace 32M)
convc_add_model(enlarger MODEL enlarger.onnx OPTIONS ${options})
add_executable(enlarge main.c)
target_link_libraries(enlarge PRIVATE enlarger PkgConfig::PIXBUF)

option(WITH_OPENCL "Also build enlarge_opencl, the same program for a GPU" OFF)
if(WITH_OPENCL)
  set(target opencl)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set(target arm-opencl)
  endif()
  convc_add_model(enlarger_opencl MODEL enlarger.onnx TARGET ${target}
                  OPTIONS ${options} --name enlarger)
  add_executable(enlarge_opencl main.c)
  target_link_libraries(enlarge_opencl PRIVATE enlarger_opencl PkgConfig::PIXBUF)
endif()
