# What an app wrote against release 1.0. Nothing in this folder may change.
cmake_minimum_required(VERSION 3.20)
project(minimal C)

find_package(convc REQUIRED)
convc_add_library(blur SPEC blur.json)

add_executable(minimal main.c)
target_link_libraries(minimal PRIVATE blur)
