cmake_minimum_required(VERSION 3.20)
project(super_resolution C)

find_package(convc REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PIXBUF REQUIRED IMPORTED_TARGET gdk-pixbuf-2.0)

convc_add_model(enlarger MODEL enlarger.onnx
  OPTIONS --layout nhwc --typical small=1,240,320,3 --max-workspace 32M)

add_executable(enlarge main.c)
target_link_libraries(enlarge PRIVATE enlarger PkgConfig::PIXBUF)
