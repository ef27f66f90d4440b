convc_component(analysis
  SOURCES assembly.cpp baseline.cpp explanation.cpp explanation_json.cpp explanation_text.cpp
          hot_loop.cpp lowered_plan.cpp marked_schedule.cpp model_report.cpp profile.cpp report.cpp
          roofline.cpp roofline_svg.cpp throughput.cpp
  PUBLIC convc_codegen convc_harness
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)

# Debian names llvm-mca by its version.
find_program(CONVC_LLVM_MCA NAMES llvm-mca-21 llvm-mca-20 llvm-mca-19)
set(mca llvm-mca)
if(CONVC_LLVM_MCA)
  cmake_path(GET CONVC_LLVM_MCA FILENAME mca)
endif()
set_source_files_properties(throughput.cpp PROPERTIES COMPILE_DEFINITIONS "CONVC_LLVM_MCA=\"${mca}\"")
convc_use_halide_header(convc_analysis lowered_plan.cpp marked_schedule.cpp)

convc_embed_files(convc_analysis profile_sources "${CMAKE_CURRENT_SOURCE_DIR}/profile" sampler.c)
# The tool compiles this for each profile. This copy is for the compiler's warnings and lint.
add_library(convc_sampler_objects OBJECT profile/sampler.c)
