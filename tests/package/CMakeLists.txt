# Each test is a script that builds a project of its own against the installed package.

cmake_path(GET CMAKE_COMMAND PARENT_PATH cmake_folder)
cmake_path(GET CMAKE_MAKE_PROGRAM PARENT_PATH make_folder)

function(add_package_test name)
  add_test(NAME package_${name}
    COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh" "${PROJECT_SOURCE_DIR}" "${PROJECT_BINARY_DIR}"
            "${CMAKE_CURRENT_BINARY_DIR}/scratch")
  set_tests_properties(package_${name} PROPERTIES
    ENVIRONMENT "Halide_DIR=${Halide_DIR};CONVC_PYTHON=${CONVC_PYTHON}"
    ENVIRONMENT_MODIFICATION
      "PATH=path_list_prepend:${make_folder};PATH=path_list_prepend:${cmake_folder}"
    ${ARGN})
endfunction()

add_package_test(install FIXTURES_SETUP installed_package)
foreach(name IN ITEMS combined cross custom_schedule examples fetch_with_tool halide_app model_examples
                      regeneration)
  add_package_test(${name} FIXTURES_REQUIRED installed_package)
endforeach()
foreach(name IN ITEMS android toolchains web)
  add_package_test(${name} FIXTURES_REQUIRED installed_package LABELS systems)
endforeach()
foreach(name IN ITEMS archive fetch_and_build fetch_cross wheel)
  add_package_test(${name} LABELS full TIMEOUT 3600)
endforeach()

find_package(PNG REQUIRED)
add_executable(upscaler_check upscaler_check.c)
target_compile_definitions(upscaler_check PRIVATE _GNU_SOURCE)
target_link_libraries(upscaler_check PRIVATE PNG::PNG m)
