# Configure with the package's wasm32-wasi.cmake, or with emcmake. Serve the build folder's site/.
cmake_minimum_required(VERSION 3.20)
project(noise_gate C)

find_package(convc REQUIRED)
convc_add_model(gate MODEL gate.onnx OPTIONS --stream --typical noisy=1,1,128)

add_executable(worklet worklet.c)
target_link_libraries(worklet PRIVATE gate)
set_target_properties(worklet PROPERTIES OUTPUT_NAME gate SUFFIX .wasm RUNTIME_OUTPUT_DIRECTORY site)
if(EMSCRIPTEN)
  target_link_options(worklet PRIVATE --no-entry -sALLOW_MEMORY_GROWTH)
elseif(CMAKE_SYSTEM_NAME STREQUAL "WASI")
  target_link_options(worklet PRIVATE -mexec-model=reactor
                      LINKER:--strip-debug,--stack-first,-z,stack-size=1048576)
else()
  message(NOTICE "This toolchain is not for WebAssembly, so the page will have no code")
  set_target_properties(worklet PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

foreach(file IN ITEMS index.html page.js worklet.js)
  configure_file(${file} site/${file} COPYONLY)
endforeach()
