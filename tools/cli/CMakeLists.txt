convc_component(cli
  SOURCES
    bench.cpp
    bench_table.cpp
    cli.cpp
    compile.cpp
    diff.cpp
    execution_options.cpp
    explain.cpp
    import.cpp
    model_options.cpp
    run.cpp
    spec_options.cpp
    targets.cpp
    tune.cpp
    verify.cpp
    whole_commands.cpp
    whole_options.cpp
  PUBLIC convc_analysis convc_codegen convc_harness convc_onnx convc_tuner
  PRIVATE CLI11::CLI11)
set_source_files_properties(cli.cpp PROPERTIES COMPILE_DEFINITIONS "CONVC_VERSION=\"${PROJECT_VERSION}\"")

add_executable(convc main.cpp)
target_link_libraries(convc PRIVATE convc_cli)
