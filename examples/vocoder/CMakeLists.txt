cmake_minimum_required(VERSION 3.20)
project(vocoder C)

find_package(convc REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SNDFILE REQUIRED IMPORTED_TARGET sndfile)

set(MODELS "${CMAKE_CURRENT_SOURCE_DIR}" CACHE PATH "The folder that phonemes.py wrote to")
# The voice is cut at its latents. The encoder needs the whole sentence, but the decoder can stream.
convc_add_model(encoder MODEL "${MODELS}/voice.onnx"
  OPTIONS --to /Mul_7_output_0 --shape input=1,? --shape input_lengths=1 --typical input=1,100)
convc_add_model(decoder MODEL "${MODELS}/voice.onnx"
  OPTIONS --from /Mul_7_output_0 --to output --shape /Mul_7_output_0=1,192,?
          --stream --typical /Mul_7_output_0=1,192,16)

add_executable(speak main.c)
target_link_libraries(speak PRIVATE encoder decoder PkgConfig::SNDFILE)
