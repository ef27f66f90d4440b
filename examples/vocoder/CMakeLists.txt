cmake_minimum_required(VERSION 3.20)
project(vocoder C)

find_package(convc REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SNDFILE REQUIRED IMPORTED_TARGET sndfile)

set(MODELS "${CMAKE_CURRENT_SOURCE_DIR}" CACHE PATH "The folder that latents.py wrote to")
# The voice's first half draws random numbers and sizes, so only its decoder is compiled.
convc_add_model(decoder MODEL "${MODELS}/voice.onnx"
  OPTIONS --from /Mul_7_output_0 --to output --shape /Mul_7_output_0=1,192,?
          --stream --typical /Mul_7_output_0=1,192,16)

add_executable(speak main.c)
target_link_libraries(speak PRIVATE decoder PkgConfig::SNDFILE)
