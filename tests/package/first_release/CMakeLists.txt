# What a schedule author wrote against release 1.0. Nothing in this folder may change.
cmake_minimum_required(VERSION 3.20)
project(first_release C CXX)

find_package(convc REQUIRED COMPONENTS schedules)
add_executable(my_convc rows.cpp)
target_link_libraries(my_convc PRIVATE convc::cli convc::schedules)

# Every header and target that the release installed.
file(STRINGS headers.txt headers)
list(TRANSFORM headers REPLACE ".+" "#if !__has_include(\"\\0\")\n#error \\0 is missing\n#endif\n")
list(JOIN headers "" checks)
file(CONFIGURE OUTPUT headers.cpp CONTENT "${checks}")
target_sources(my_convc PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/headers.cpp")
target_link_libraries(my_convc PRIVATE
  convc::analysis convc::compiler convc::generators convc::harness convc::importer convc::reference
  convc::runtime convc::spec convc::tuner)
