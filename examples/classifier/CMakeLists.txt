cmake_minimum_required(VERSION 3.20)
project(classifier C)

find_package(convc REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PIXBUF REQUIRED IMPORTED_TARGET gdk-pixbuf-2.0)

set(MODELS "${CMAKE_CURRENT_SOURCE_DIR}" CACHE PATH "The folder that export.py wrote to")
convc_add_model(classifier MODEL "${MODELS}/classifier.onnx")

add_executable(classify main.c)
target_link_libraries(classify PRIVATE classifier PkgConfig::PIXBUF)
