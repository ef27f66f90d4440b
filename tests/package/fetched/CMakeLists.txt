# examples/minimal, with convc from the git repository at URL.
cmake_minimum_required(VERSION 3.28)
project(fetched C)

include(FetchContent)
FetchContent_Declare(convc GIT_REPOSITORY "${URL}" GIT_TAG main)
FetchContent_MakeAvailable(convc)

convc_add_library(blur SPEC blur.json)
add_executable(minimal main.c)
target_link_libraries(minimal PRIVATE blur)
