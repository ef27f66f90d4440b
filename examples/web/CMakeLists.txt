# Configure with the package's wasm32-wasi.cmake, or with emcmake. Serve the build folder's site/.
cmake_minimum_required(VERSION 3.20)
project(web C)

find_package(convc REQUIRED)
convc_add_model(enlarger MODEL ../upscaler/enlarger.onnx
                OPTIONS --layout nhwc --typical small=1,240,320,3)

add_executable(page page.c)
target_link_libraries(page PRIVATE enlarger)
set_target_properties(page PROPERTIES OUTPUT_NAME enlarger SUFFIX .wasm RUNTIME_OUTPUT_DIRECTORY site)
if(EMSCRIPTEN)
  target_link_options(page PRIVATE --no-entry -sALLOW_MEMORY_GROWTH)
elseif(CMAKE_SYSTEM_NAME STREQUAL "WASI")
  target_link_options(page PRIVATE -mexec-model=reactor
                      LINKER:--strip-debug,--stack-first,-z,stack-size=1048576)
else()
  message(NOTICE "This toolchain is not for WebAssembly, so the page will have no code")
  set_target_properties(page PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

foreach(file IN ITEMS index.html page.js worker.js ../upscaler/sunset.png)
  cmake_path(GET file FILENAME name)
  configure_file(${file} site/${name} COPYONLY)
endforeach()
