# The build step of convc_add_library: runs `CONVC compile ARGUMENTS`, and leaves the files in
# FOLDER under the CMake target's NAME. The spec's own name is not known until now.
cmake_minimum_required(VERSION 3.20...3.28)

set(staging "${FOLDER}.new")
file(REMOVE_RECURSE "${staging}")
execute_process(
  COMMAND "${CONVC}" compile ${ARGUMENTS} -o "${staging}" --depfile "${staging}/inputs.d"
  RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "convc could not compile ${NAME}")
endif()

# The rule's target is the archive, under the spec's name.
file(READ "${staging}/inputs.d" rule)
string(REGEX MATCH "/lib([A-Za-z0-9_]+)\\.a:(.*)" rule "${rule}")
set(spec_name "${CMAKE_MATCH_1}")
set(inputs "${CMAKE_MATCH_2}")
string(REGEX REPLACE "([ #])" "\\\\\\1" code "${CODE}")
string(REPLACE "$" "$$" code "${code}")
file(WRITE "${FOLDER}.d" "${code}:${inputs}")
file(REMOVE "${staging}/inputs.d")

if(NOT spec_name STREQUAL NAME)
  foreach(pattern IN ITEMS lib@.a @.h @.cpp @.manifest.json @.weights)
    string(REPLACE "@" "${spec_name}" from "${pattern}")
    string(REPLACE "@" "${NAME}" to "${pattern}")
    if(EXISTS "${staging}/${from}")
      file(RENAME "${staging}/${from}" "${staging}/${to}")
    endif()
  endforeach()
  configure_file("${staging}/${NAME}.h" "${staging}/${spec_name}.h" COPYONLY)
endif()
file(REMOVE_RECURSE "${FOLDER}")
file(RENAME "${staging}" "${FOLDER}")
