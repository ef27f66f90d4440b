convc_test(importer SOURCES files_test.cpp layers_test.cpp whole_test.cpp
            LIBRARIES convc_onnx onnx)

set(CONVC_ONNX_TESTDATA /usr/share/libonnx-testdata/data CACHE PATH "ONNX's backend test data")
convc_test(onnx_commands SOURCES commands_test.cpp LIBRARIES convc_onnx onnx)
add_dependencies(test_onnx_commands convc)
target_compile_definitions(test_onnx_commands PRIVATE
  "CONVC_TOOL=\"$<TARGET_FILE:convc>\"" "CONVC_ONNX_TESTDATA=\"${CONVC_ONNX_TESTDATA}\"")
