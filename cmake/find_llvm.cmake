# Provides LLVM's libraries. They must read the bitcode of Halide 21, so they are no older than its
# own LLVM.

if(DEFINED ENV{LLVM_DIR} AND NOT LLVM_DIR)
  set(LLVM_DIR "$ENV{LLVM_DIR}" CACHE PATH "The folder of LLVMConfig.cmake" FORCE)
endif()
find_package(LLVM CONFIG QUIET HINTS /usr/lib/llvm-22 /usr/lib/llvm-21)
if(NOT LLVM_FOUND OR LLVM_VERSION_MAJOR LESS 21)
  message(FATAL_ERROR "convc needs LLVM 21 or 22: install llvm-22-dev from https://apt.llvm.org, "
                      "or set LLVM_DIR to the folder of an LLVMConfig.cmake")
endif()
