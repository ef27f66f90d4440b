# convc::convc for a project that includes this one, but cannot or need not build the tool with its
# own compiler: CONVC_EXECUTABLE, or else a separate build for the host.

add_executable(convc::convc IMPORTED GLOBAL)
if(CONVC_EXECUTABLE)
  set_target_properties(convc::convc PROPERTIES IMPORTED_LOCATION "${CONVC_EXECUTABLE}")
  return()
endif()

include(ExternalProject)
set(host_tool "${PROJECT_BINARY_DIR}/host/bin/convc")
# The environment's compilers and flags are the cross build's.
ExternalProject_Add(convc_host_tool
  SOURCE_DIR "${PROJECT_SOURCE_DIR}"
  BINARY_DIR "${PROJECT_BINARY_DIR}/host"
  CONFIGURE_COMMAND
    "${CMAKE_COMMAND}" -E env --unset=CC --unset=CXX --unset=CFLAGS --unset=CXXFLAGS
    --unset=LDFLAGS --unset=CMAKE_TOOLCHAIN_FILE
    "${CMAKE_COMMAND}" -S <SOURCE_DIR> -B <BINARY_DIR> -G "${CMAKE_GENERATOR}"
    "-DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM}" -DCMAKE_BUILD_TYPE=Release
    -DCONVC_BUILD_TESTS=OFF "-DHalide_DIR=${Halide_DIR}"
  BUILD_COMMAND "${CMAKE_COMMAND}" --build <BINARY_DIR> --target convc
  BUILD_BYPRODUCTS "${host_tool}"
  BUILD_ALWAYS ON
  INSTALL_COMMAND "")
set_target_properties(convc::convc PROPERTIES IMPORTED_LOCATION "${host_tool}")
add_dependencies(convc::convc convc_host_tool)
