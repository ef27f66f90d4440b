# Settings that every target of the project shares.

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
add_compile_options(-Wall -Wextra)

# Headers and templates are most of the build's time, so a target's C++ files are compiled as one.
# Their private names must therefore differ. -DCMAKE_UNITY_BUILD=OFF compiles each alone.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

# For a target whose sources include Halide.h. They share one precompiled copy, and are not
# optimised, since they only describe pipelines.
function(convc_use_halide_header target)
  target_compile_options(${target} PRIVATE -O0)
  get_property(owner GLOBAL PROPERTY CONVC_HALIDE_HEADER_OWNER)
  if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  elseif(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    target_precompile_headers(${target} PRIVATE <Halide.h>)
    set_property(GLOBAL PROPERTY CONVC_HALIDE_HEADER_OWNER ${target})
  endif()
endfunction()

# convc_component(<name> [SHARED] [OPTIMISE <level>] [SOURCES <file>...] [HALIDE_SOURCES <file>...]
#                 [PUBLIC <target>...] [PRIVATE <target>...])
#
# Declares one folder's library, convc_<name>. Headers are included from the project's root. The
# level is 2 unless it is given, in every configuration but Debug.
function(convc_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "SHARED" "OPTIMISE" "SOURCES;HALIDE_SOURCES;PUBLIC;PRIVATE")
  if(arg_SHARED)
    add_library(convc_${name} SHARED ${arg_SOURCES})
  else()
    add_library(convc_${name} STATIC ${arg_SOURCES})
  endif()
  if(NOT DEFINED arg_OPTIMISE)
    set(arg_OPTIMISE 2)
  endif()
  target_compile_options(convc_${name} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O${arg_OPTIMISE}>)
  target_include_directories(convc_${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
  target_link_libraries(convc_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  target_compile_features(convc_${name} PUBLIC cxx_std_17)
  if(arg_HALIDE_SOURCES)
    add_library(convc_${name}_halide OBJECT ${arg_HALIDE_SOURCES})
    target_link_libraries(convc_${name}_halide PRIVATE ${arg_PUBLIC} ${arg_PRIVATE})
    convc_use_halide_header(convc_${name}_halide)
    target_sources(convc_${name} PRIVATE $<TARGET_OBJECTS:convc_${name}_halide>)
  endif()
  # The installed package exports it as convc::<name>.
  add_library(convc::${name} ALIAS convc_${name})
  set_target_properties(convc_${name} PROPERTIES EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY CONVC_COMPONENTS convc_${name})
endfunction()

# C files that the tool or a test compiles itself. This gives them warnings and lint.
function(convc_check_c_files target)
  add_library(${target} OBJECT ${ARGN})
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/runtime/include")
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endfunction()
