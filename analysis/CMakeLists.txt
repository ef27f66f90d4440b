convc_component(analysis
  SOURCES assembly.cpp explanation.cpp explanation_json.cpp explanation_text.cpp hot_loop.cpp
          lowered_plan.cpp throughput.cpp
  PUBLIC convc_compiler
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)

# Debian names llvm-mca by its version.
find_program(CONVC_LLVM_MCA NAMES llvm-mca-21 llvm-mca-20 llvm-mca-19)
set(mca llvm-mca)
if(CONVC_LLVM_MCA)
  cmake_path(GET CONVC_LLVM_MCA FILENAME mca)
endif()
set_source_files_properties(throughput.cpp PROPERTIES COMPILE_DEFINITIONS "CONVC_LLVM_MCA=\"${mca}\"")
convc_use_halide_header(convc_analysis lowered_plan.cpp)
