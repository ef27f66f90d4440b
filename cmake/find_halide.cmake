# Provides Halide::Halide: an installed Halide 21, else the wheel that scripts/build installed,
# else that wheel downloaded into the build folder.

option(CONVC_DOWNLOAD_HALIDE "Download Halide's wheel with pip if Halide 21 is not found" ON)

set(wheel_folder "${PROJECT_BINARY_DIR}/halide-wheel")
file(GLOB venv_halide "${PROJECT_SOURCE_DIR}/.deps/venv/lib/python*/site-packages/halide")
list(TRANSFORM venv_halide APPEND "/lib64/cmake/Halide")
set(wheel_halide "${wheel_folder}/halide/lib64/cmake/Halide")

# The package that the wheel puts on the environment's PATH only forwards, and wants Python's
# headers, so PATH is not searched.
set(halide_search 21 COMPONENTS Halide NO_SYSTEM_ENVIRONMENT_PATH
                  PATHS ${venv_halide} "${wheel_halide}")
if(SKBUILD)
  # The wheel's tool must be linked to the library that it will find when installed.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(*u.find_spec('halide').submodule_search_locations)"
    OUTPUT_VARIABLE halide_package OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(Halide_DIR "${halide_package}/lib64/cmake/Halide" CACHE PATH "" FORCE)
  # Its other package, which only forwards, must not be found first either.
  set(HalideHelpers_DIR "${halide_package}/lib64/cmake/HalideHelpers" CACHE PATH "" FORCE)
elseif(DEFINED ENV{Halide_DIR} AND NOT Halide_DIR)
  set(Halide_DIR "$ENV{Halide_DIR}" CACHE PATH "The folder of HalideConfig.cmake" FORCE)
endif()
find_package(Halide ${halide_search} QUIET)

if(NOT Halide_FOUND AND CONVC_DOWNLOAD_HALIDE)
  message(NOTICE "Halide 21 was not found: downloading its wheel into ${wheel_folder}")
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  execute_process(
    COMMAND "${Python3_EXECUTABLE}" -m pip install --quiet --disable-pip-version-check --no-deps
            --only-binary :all: --upgrade --target "${wheel_folder}"
            --constraint "${PROJECT_SOURCE_DIR}/scripts/wheels.txt" halide
    COMMAND_ERROR_IS_FATAL ANY)
endif()
find_package(Halide ${halide_search} REQUIRED)
