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

include("${CMAKE_CURRENT_LIST_DIR}/convc_toolchain.cmake")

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

# The default is the plan's target, or else suits the system that the options or the toolchain name.
function(_convc_default_target system toolchain_target result)
  set(target ${toolchain_target})
  string(TOLOWER "${arg_OPTIONS}" options)
  if(options MATCHES "(^|;)--system[;=]([a-z]+)" AND NOT CMAKE_MATCH_2 STREQUAL system)
    set(target x86)
    if(CMAKE_MATCH_2 STREQUAL "wasm")
      set(target wasm)
    elseif(CMAKE_MATCH_2 MATCHES "^(android|ios|macos)$")
      set(target arm)
    endif()
  endif()
  set(plan "${arg_PLAN}")
  cmake_path(ABSOLUTE_PATH plan)
  if(DEFINED arg_PLAN AND EXISTS "${plan}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${plan}")
    file(READ "${plan}" manifest)
    # convc says what is wrong with a file that is no manifest.
    string(JSON built_for ERROR_VARIABLE fault GET "${manifest}" target)
    if(NOT fault)
      set(target "${built_for}")
    endif()
  endif()
  set(${result} "${target}" PARENT_SCOPE)
endfunction()

# Adds a static library whose file is the archive. Projects that had one from the cpp target may
# install it or set its properties, which an interface library would not allow.
function(_convc_wrap_archive name archive)
  _convc_language(language)
  set(extension_of_C c)
  set(extension_of_CXX cpp)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${name}.convc.${extension_of_${language}}")
  file(CONFIGURE OUTPUT "${source}" CONTENT "typedef int convc_placeholder;\n")
  add_library(${name} STATIC "${source}" "${archive}")
  set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${archive}")
  set_source_files_properties("${archive}" PROPERTIES HEADER_FILE_ONLY ON)
  add_custom_command(TARGET ${name} POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E copy "${archive}" "$<TARGET_FILE:${name}>" VERBATIM)
endfunction()

# Reads the caller's arg_ variables.
function(_convc_add caller name)
  _convc_toolchain(system default_target)
  if(NOT DEFINED arg_TARGET)
    _convc_default_target(${system} ${default_target} arg_TARGET)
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
    set(is_for_elsewhere FALSE)
    if(arg_OPTIONS MATCHES "(^|;)--system(;|=)")
      set(is_for_elsewhere TRUE)
    elseif(NOT system STREQUAL "linux")
      list(APPEND arguments --system ${system})
    endif()
    if(target MATCHES "^(arm|wasm)")
      set(is_for_elsewhere TRUE)
    endif()
    # A native project's compiler cannot build for elsewhere, so convc then finds its own.
    _convc_c_compiler(${system} compiler)
    if(compiler AND NOT arg_OPTIONS MATCHES "(^|;)--cc(;|=)"
       AND (CMAKE_CROSSCOMPILING OR NOT is_for_elsewhere))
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
  elseif(NOT system STREQUAL "linux")
    _convc_wrap_archive(${name} "${code}")
    target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
    if(system STREQUAL "android")
      target_link_libraries(${name} INTERFACE m ${CMAKE_DL_LIBS})
    endif()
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
