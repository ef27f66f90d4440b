convc_component(cli OPTIMISE 0
  SOURCES cli.cpp commands.cpp compile.cpp diff.cpp info.cpp picture_flags.cpp quantize.cpp
          request.cpp targets.cpp tune.cpp
          layers/bench.cpp layers/bench_table.cpp layers/explain.cpp layers/layers.cpp layers/run.cpp
          layers/verify.cpp model/model.cpp model/runs.cpp
  PUBLIC convc_analysis convc_codegen convc_harness convc_onnx convc_quantizer convc_tuner
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(convc_cli PRIVATE "CONVC_VERSION=\"${PROJECT_VERSION}\"")

add_executable(convc main.cpp)
target_link_libraries(convc PRIVATE convc_cli mimalloc)
