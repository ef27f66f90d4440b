# Lets find_package(convc) find the wheel's package from the environment's bin folder on PATH.
cmake_path(GET CMAKE_CURRENT_LIST_FILE FILENAME convc_file)
file(GLOB convc_files
  "${CMAKE_CURRENT_LIST_DIR}/../../../lib*/python*/*-packages/convc/lib/cmake/convc/${convc_file}")
list(GET convc_files 0 convc_file)
include("${convc_file}")
