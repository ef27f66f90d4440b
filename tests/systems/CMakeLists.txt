# Other systems, devices, names, the cache and the Python module. These tests share the helpers of
# tests/models.
set(environment "CONVC_TOOL=$<TARGET_FILE:convc>" "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models"
                "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/tests/cache"
                "WINEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/wine")
foreach(test IN ITEMS systems/linked systems/run python/module cli/cache cli/names opencl/devices)
  cmake_path(GET test PARENT_PATH folder)
  cmake_path(GET test FILENAME name)
  add_test(NAME ${folder}.${name} COMMAND "${CONVC_PYTHON}" -m unittest test_${name}
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests/${folder}")
  set_tests_properties(${folder}.${name} PROPERTIES LABELS ${folder} ENVIRONMENT "${environment}")
endforeach()

convc_test(print SOURCES print_test.cpp "${PROJECT_SOURCE_DIR}/runtime/src/libc/print.c")

# Others compile these files. The target gives clang-tidy their compile commands.
add_library(system_programs OBJECT EXCLUDE_FROM_ALL
            bare.c "${PROJECT_SOURCE_DIR}/tools/python/convc/bridge.c"
            "${PROJECT_SOURCE_DIR}/benchmarks/systems/timed.c"
            ../models/pool_app.c ../models/state_app.c ../opencl/host_app.c ../opencl/odd_driver.c)
foreach(target IN ITEMS system_programs test_print)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
endforeach()
