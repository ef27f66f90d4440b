convc_component(tuner OPTIMISE 0
  SOURCES batch.cpp bundle.cpp ledger.cpp probe.cpp record.cpp rematch.cpp search.cpp
          tuned_plans.cpp tuner.cpp tuning_file.cpp
  PUBLIC convc_codegen convc_harness
  PRIVATE convc_schedules nlohmann_json::nlohmann_json)

convc_embed_files(convc_tuner bundle_sources "${PROJECT_SOURCE_DIR}"
  tools/harness/runner/protocol.h runtime/include/convc/convc.h runtime/include/convc/half.h
  runtime/include/convc/model.h tools/tuner/bundle/job.h tools/tuner/bundle/measure.c)

convc_check_c_files(convc_bundle_objects bundle/measure.c)
