# Settings that every target of the project shares.

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# Declares one folder's static library, convc_<name>. Headers are included from the project's root.
function(convc_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;PUBLIC;PRIVATE")
  add_library(convc_${name} STATIC ${arg_SOURCES})
  target_include_directories(convc_${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_link_libraries(convc_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_compile_features(convc_${name} PUBLIC cxx_std_17)
  # The installed package exports it as convc::<name>.
  add_library(convc::${name} ALIAS convc_${name})
  set_target_properties(convc_${name} PROPERTIES EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY CONVC_COMPONENTS convc_${name})
endfunction()

add_compile_options(-Wall -Wextra)
