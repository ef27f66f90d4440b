find_package(Catch2 REQUIRED)

# convc_test(<name> SOURCES <file>... [LIBRARIES <target>...] [LABELS <label>...] [TAGS <tag>...])
#
# Builds the Catch2 program test_<name>. Cases with one of TAGS form the CTest test <name>.<tag>,
# labelled with the tag; the rest form the test <name>. The default run leaves out the labels
# `full`, `large` and `systems`.
function(convc_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;LABELS;TAGS")
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${arg_LIBRARIES} convc_layer Catch2::Catch2WithMain)
  target_compile_definitions(test_${name} PRIVATE "CONVC_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\"")
  # The time goes into the code under test, and Catch2's macros are slow to optimise.
  target_compile_options(test_${name} PRIVATE -O0)
  set(rest "")
  foreach(tag IN LISTS arg_TAGS)
    add_test(NAME ${name}.${tag} COMMAND test_${name} "[${tag}]")
    set_tests_properties(${name}.${tag} PROPERTIES LABELS "${name};${tag};${arg_LABELS}")
    string(APPEND rest "~[${tag}]")
  endforeach()
  add_test(NAME ${name} COMMAND test_${name} ${rest})
  set_tests_properties(${name} PROPERTIES LABELS "${name};${arg_LABELS}")
endfunction()

# convc_python_test(<folder> <name> [<label>...]) runs <folder>/test_<name>.py as <folder>.<name>.
function(convc_python_test folder name)
  add_test(NAME ${folder}.${name} COMMAND "${CONVC_PYTHON}" -m unittest test_${name}
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests/${folder}")
  set(environment "CONVC_TOOL=$<TARGET_FILE:convc>" "PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/models"
                  "WINEPREFIX=${CMAKE_CURRENT_BINARY_DIR}/wine")
  set_tests_properties(${folder}.${name} PROPERTIES LABELS "${folder};${ARGN}" ENVIRONMENT "${environment}")
endfunction()

convc_test(spec SOURCES spec/files_test.cpp spec/spec_test.cpp)
convc_test(harness
  SOURCES harness/harness_test.cpp harness/reference_test.cpp
  LIBRARIES convc_harness)
convc_test(kernels
  SOURCES kernels/c_api_test.cpp kernels/f16_test.cpp kernels/layers_test.cpp kernels/edges_test.cpp
          kernels/outliers_test.cpp kernels/outlier_checks.cpp
          kernels/property_test.cpp kernels/scaled_test.cpp kernels/quantized_test.cpp kernels/stored_test.cpp
          kernels/support.cpp kernels/winograd_matrices_test.cpp opencl/opencl_test.cpp
          opencl/limits_test.cpp opencl/matrix_test.cpp
  LIBRARIES convc_harness convc_conv mimalloc ${CMAKE_DL_LIBS}
  TAGS awkward f16 matrix oclgrind opencl outliers property quantized scaled sizes threads full large)
add_executable(opencl_relay opencl/relay/host.c)
target_compile_definitions(opencl_relay PRIVATE _GNU_SOURCE)
target_link_libraries(opencl_relay PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(test_kernels PRIVATE "CONVC_OPENCL_RELAY=\"$<TARGET_FILE:opencl_relay>\"")
add_dependencies(test_kernels opencl_relay)
convc_test(cli SOURCES cli/cli_test.cpp cli/outputs_test.cpp)
target_compile_definitions(test_cli PRIVATE "CONVC_BUILT_TOOL=\"$<TARGET_FILE:convc>\"")
add_dependencies(test_cli convc)
convc_test(workbench
  SOURCES workbench/analysis_test.cpp workbench/tuner_test.cpp
  LIBRARIES convc_analysis convc_tuner
  TAGS tuner)
target_compile_definitions(test_workbench PRIVATE "CONVC_BUILT_TOOL=\"$<TARGET_FILE:convc>\"")
add_dependencies(test_workbench convc)

# The scripts' environment has NumPy.
find_program(CONVC_PYTHON python3 HINTS "${PROJECT_SOURCE_DIR}/.deps/venv/bin" REQUIRED)
add_test(NAME benchmark_arithmetic COMMAND "${CONVC_PYTHON}" -m unittest tests/test_benchmark.py
         WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
foreach(name IN ITEMS c_api commands edge_values fast faults flow functions half instructions
                      kernel_import onnx_cases opencl operators outliers pictures products program
                      quantized quantizer random_graphs random_numbers recurrent recurrent_streams
                      refusals reproducible rewrites selection sizes stored streams tflite tiles)
  convc_python_test(models ${name})
endforeach()
convc_python_test(models other_targets full)
set_tests_properties(models.other_targets PROPERTIES TIMEOUT 7200)
convc_python_test(cli cache)
convc_python_test(cli front_door)
convc_python_test(cli names)
convc_python_test(opencl devices)
convc_python_test(opencl fused)
convc_python_test(python module)
convc_python_test(python picture_arrays)
convc_python_test(manual snippets)
add_test(NAME arm_model
  COMMAND "${CONVC_PYTHON}" "${PROJECT_SOURCE_DIR}/benchmarks/arm/model.py" --convc $<TARGET_FILE:convc>
          --networks resnet50 --layers res3b_reduce)
# Each type's summary shows no loop under its bar, and none with spills.
set(met "neoverse-n1[^\n]* 0 . 0 .\n[^\n]* 0 . 0 .\n")
set_tests_properties(arm_model PROPERTIES
  PASS_REGULAR_EXPRESSION "f32 . ${met}. f16 . ${met}. s8 . ${met}")

convc_check_c_files(test_programs EXCLUDE_FROM_ALL
  harness/faulty_kernels.c models/app.c models/flow_app.c models/pool_app.c models/state_app.c
  models/picture_app.c models/pushes_app.c models/stream_app.c models/uneven_app.c
  models/float_mode_app.c
  opencl/app.c opencl/host_app.c opencl/model_app.c opencl/odd_driver.c opencl/relay/driver.c
  opencl/seed_app.c systems/bare.c systems/bochs/main.c ../benchmarks/systems/timed.c ../tools/python/convc/bridge.c
  ../runtime/src/libc/stack_probe.c)

add_subdirectory(systems)
add_subdirectory(importer)
if(CONVC_INSTALL)
  add_subdirectory(package)
endif()
option(CONVC_SANITIZED_TESTS "Run tests again under ASan and UBSan" ON)
if(CONVC_SANITIZED_TESTS)
  add_subdirectory(sanitized)
endif()
