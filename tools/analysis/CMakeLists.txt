convc_component(analysis OPTIMISE 0
  SOURCES assembly.cpp baseline.cpp explanation.cpp explanation_json.cpp explanation_text.cpp
          hot_loop.cpp model_report.cpp profile.cpp report.cpp roofline.cpp roofline_svg.cpp
          throughput.cpp
  HALIDE_SOURCES lowered_plan.cpp marked_schedule.cpp
  PUBLIC convc_codegen convc_harness
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)

# Debian names llvm-mca by its version.
find_program(CONVC_LLVM_MCA NAMES llvm-mca-${LLVM_VERSION_MAJOR})
set(mca llvm-mca)
if(CONVC_LLVM_MCA)
  cmake_path(GET CONVC_LLVM_MCA FILENAME mca)
endif()
target_compile_definitions(convc_analysis PRIVATE "CONVC_LLVM_MCA=\"${mca}\"")

convc_embed_files(convc_analysis profile_sources "${CMAKE_CURRENT_SOURCE_DIR}/profile" sampler.c)
convc_check_c_files(convc_sampler_objects profile/sampler.c)
