# A shared library with the needed parts of LLVM hidden inside. It is linked once, the package needs
# no LLVM, and Halide's own LLVM never meets it.
convc_component(llvm SHARED OPTIMISE 0 SOURCES machine_code.cpp miscompilations.cpp system.cpp)
llvm_map_components_to_libnames(parts asmparser bitreader linker object passes
  aarch64asmparser aarch64codegen webassemblycodegen x86codegen)
target_link_libraries(convc_llvm PRIVATE ${parts})
target_include_directories(convc_llvm SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_compile_options(convc_llvm PRIVATE -fvisibility-inlines-hidden)
target_link_options(convc_llvm PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.txt,--as-needed,--gc-sections,-s")
if(NOT LLVM_ENABLE_RTTI)
  target_compile_options(convc_llvm PRIVATE -fno-rtti)
endif()
