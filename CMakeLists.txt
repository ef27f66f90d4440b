cmake_minimum_required(VERSION 3.28)
project(convc VERSION 1.0.0 LANGUAGES C CXX)

include(cmake/project_options.cmake)
include(cmake/embed_files.cmake)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(spec)
