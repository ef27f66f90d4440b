convc_component(tuner
  SOURCES batch.cpp bundle.cpp ledger.cpp probe.cpp record.cpp rematch.cpp search.cpp
          tuned_plans.cpp tuner.cpp tuning_file.cpp
  PUBLIC convc_codegen convc_harness
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)

convc_embed_files(convc_tuner bundle_sources "${PROJECT_SOURCE_DIR}"
  tools/harness/runner/protocol.h runtime/include/convc/convc.h runtime/include/convc/half.h
  tools/tuner/bundle/job.h tools/tuner/bundle/measure.c)

# The tool compiles this for each bundle. This copy is for the compiler's warnings and lint.
add_library(convc_bundle_objects OBJECT bundle/measure.c)
target_include_directories(convc_bundle_objects PRIVATE "${PROJECT_SOURCE_DIR}")
