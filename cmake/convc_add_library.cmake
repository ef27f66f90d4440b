# convc_add_library(<name> SPEC <spec.json or model.onnx>
#                   [TARGET <target>] [TUNING <file>] [PLAN <manifest>]
#                   [CONSTANTS <input>=<file>...] [OPTIONS <argument of `convc compile`>...])
#
# convc_add_model(<name> MODEL <model.onnx> ...the same...)
#
# Each adds the library <name>, with the header <name>.h. See docs/cmake.md.

include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...3.28)

function(_convc_default_target result)
  # A toolchain file need not name its processor.
  set(processor "${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_LIBRARY_ARCHITECTURE}")
  string(TOLOWER "${processor}" processor)
  set(target cpp)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
    if(processor MATCHES "aarch64|arm64")
      set(target arm)
    elseif(processor MATCHES "x86_64|amd64")
      set(target x86)
    endif()
  endif()
  set(${result} ${target} PARENT_SCOPE)
endfunction()

# The project's C compiler and flags as one command line, for --cc.
function(_convc_c_compiler result)
  string(STRIP "'${CMAKE_C_COMPILER}' ${CMAKE_C_COMPILER_ARG1}" command)
  if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
    string(APPEND command " ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
  endif()
  if(CMAKE_SYSROOT)
    string(APPEND command " '--sysroot=${CMAKE_SYSROOT}'")
  endif()
  string(STRIP "${command} ${CMAKE_C_FLAGS}" command)
  set(${result} "${command}" PARENT_SCOPE)
endfunction()

function(convc_add_model name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;TARGET;TUNING;PLAN" "CONSTANTS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "convc_add_model(${name}): unknown argument ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "convc_add_model(${name}): MODEL <file> is missing")
  endif()
  set(arg_SPEC "${arg_MODEL}")
  list(APPEND arg_OPTIONS --whole)
  if(NOT arg_OPTIONS MATCHES "(^|;)--name(;|=)")
    string(MAKE_C_IDENTIFIER "${name}" identifier)
    list(APPEND arg_OPTIONS --name ${identifier})
  endif()
  _convc_add(convc_add_model ${name})
endfunction()

function(convc_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SPEC;TARGET;TUNING;PLAN" "CONSTANTS;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "convc_add_library(${name}): unknown argument ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT DEFINED arg_SPEC)
    message(FATAL_ERROR "convc_add_library(${name}): SPEC <file> is missing")
  endif()
  _convc_add(convc_add_library ${name})
endfunction()

# Reads the caller's arg_ variables.
function(_convc_add caller name)
  if(NOT DEFINED arg_TARGET)
    _convc_default_target(arg_TARGET)
  endif()
  string(TOLOWER "${arg_TARGET}" target)

  cmake_path(ABSOLUTE_PATH arg_SPEC NORMALIZE OUTPUT_VARIABLE spec)
  set(inputs "${spec}")
  set(arguments "${spec}" --target "${target}")
  foreach(keyword IN ITEMS TUNING PLAN)
    if(DEFINED arg_${keyword})
      cmake_path(ABSOLUTE_PATH arg_${keyword} NORMALIZE OUTPUT_VARIABLE file)
      string(TOLOWER "--${keyword}" flag)
      list(APPEND inputs "${file}")
      list(APPEND arguments ${flag} "${file}")
    endif()
  endforeach()
  foreach(constant IN LISTS arg_CONSTANTS)
    if(NOT constant MATCHES "^([^=]+)=(.+)$")
      message(FATAL_ERROR "${caller}(${name}): expected INPUT=FILE, not ${constant}")
    endif()
    cmake_path(ABSOLUTE_PATH CMAKE_MATCH_2 NORMALIZE OUTPUT_VARIABLE file)
    list(APPEND inputs "${file}")
    list(APPEND arguments --constant "${CMAKE_MATCH_1}=${file}")
  endforeach()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}.convc")
  if(target STREQUAL "cpp")
    get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
    if(NOT "CXX" IN_LIST languages)
      message(FATAL_ERROR "${caller}(${name}): the cpp target needs CXX in project()")
    endif()
    set(code "${folder}/${name}.cpp")
    list(APPEND arguments --emit cpp)
  else()
    set(code "${folder}/lib${name}.a")
    # A native project's compiler cannot build for Arm, so convc then finds its own.
    if(CMAKE_C_COMPILER AND NOT "--cc" IN_LIST arg_OPTIONS
       AND (CMAKE_CROSSCOMPILING OR NOT target MATCHES "^arm"))
      _convc_c_compiler(compiler)
      list(APPEND arguments --cc "${compiler}")
    endif()
  endif()

  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/convc_generate.cmake")
  add_custom_command(
    OUTPUT "${code}" "${folder}/${name}.h"
    COMMAND "${CMAKE_COMMAND}" "-DCONVC=$<TARGET_FILE:convc::convc>" "-DNAME=${name}"
            "-DFOLDER=${folder}" "-DCODE=${code}" "-DARGUMENTS=${arguments};${arg_OPTIONS}"
            -P "${script}"
    DEPENDS ${inputs} convc::convc "$<TARGET_FILE:convc::convc>" "${script}"
    DEPFILE "${folder}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Compiling ${name} for ${target}"
    VERBATIM)

  if(target STREQUAL "cpp")
    add_library(${name} STATIC "${code}")
    target_compile_features(${name} PRIVATE cxx_std_17)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  else()
    add_custom_target(${name}.generate ALL DEPENDS "${code}")
    add_library(${name} INTERFACE)
    add_dependencies(${name} ${name}.generate)
    target_include_directories(${name} INTERFACE "$<BUILD_INTERFACE:${folder}>")
    target_link_libraries(${name} INTERFACE "$<BUILD_INTERFACE:${code}>" m)
    if(target MATCHES "opencl")
      target_link_libraries(${name} INTERFACE ${CMAKE_DL_LIBS})
    endif()
  endif()
endfunction()

cmake_policy(POP)
