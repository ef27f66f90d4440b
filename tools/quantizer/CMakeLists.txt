convc_component(quantizer OPTIMISE 0
  SOURCES calibration.cpp choice.cpp compiled.cpp costs.cpp editor.cpp network.cpp probe.cpp qdq.cpp
          quantizer.cpp samples.cpp upgrade.cpp
          numerics/ranges.cpp numerics/rounding.cpp numerics/weights.cpp
  PUBLIC convc_harness convc_onnx
  PRIVATE "${CONVC_MINIZIP}")
target_include_directories(convc_quantizer SYSTEM PRIVATE "${CONVC_MINIZIP_HEADERS}")
# Only these loop over elements.
set_source_files_properties(numerics/ranges.cpp numerics/rounding.cpp numerics/weights.cpp
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
