# Other systems and emulated machines, whose tools only `scripts/test --systems` installs.
foreach(name IN ITEMS avx512 linked run same_bits)
  convc_python_test(systems ${name})
endforeach()

convc_test(print SOURCES print_test.cpp "${PROJECT_SOURCE_DIR}/runtime/src/libc/print.c")
target_include_directories(test_print PRIVATE "${PROJECT_SOURCE_DIR}/runtime/include")
