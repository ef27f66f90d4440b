# Release 1.0 named its headers and targets after other folders. Programs that use those names keep
# building, through headers that are generated here and targets that only forward.

set(CONVC_FORWARDING_HEADERS "${PROJECT_BINARY_DIR}/forwarding")

# _convc_forward_headers(<old prefix> <new prefix> <name>...)
function(_convc_forward_headers old new)
  foreach(name IN LISTS ARGN)
    file(CONFIGURE OUTPUT "${CONVC_FORWARDING_HEADERS}/${old}${name}.h"
         CONTENT "#include \"${new}${name}.h\"\n")
  endforeach()
endfunction()

_convc_forward_headers(spec/ core/support/ error files interruption json_field process)
_convc_forward_headers(spec/ core/layer/ array dtype names plan problem read_problem spec target words)
_convc_forward_headers(reference/ core/reference/ reference requantize)
_convc_forward_headers(generators/ generators/conv/
  axis_map convolution elements geometry packing requantization stages winograd_matrices)
_convc_forward_headers(importer/ compiler/onnx/ constants geometry graph importer layer shapes tensors)
_convc_forward_headers(compiler/ compiler/plan/ planner targets)
_convc_forward_headers(compiler/ compiler/codegen/
  backend library manifest packed_layout pipelines runtime_calls runtime_sources wrapper)
_convc_forward_headers(compiler/opencl_ compiler/codegen/opencl/ offload printer program scalars)
_convc_forward_headers(harness/ tools/harness/
  comparison difference random_data runner verification
  runner/buffer runner/device runner/protocol runner/timing)
_convc_forward_headers(analysis/ tools/analysis/
  assembly baseline explanation hot_loop lowered_plan marked_schedule profile report roofline
  throughput)
_convc_forward_headers(tuner/ tools/tuner/
  batch bundle bundle/job probe record rematch search tuned_plans tuner tuning_file)
_convc_forward_headers(cli/ tools/cli/ bench_table cli model_options spec_options subcommand table)
file(CONFIGURE OUTPUT "${CONVC_FORWARDING_HEADERS}/cli/built_library.h"
     CONTENT "#include \"tools/cli/execution_options.h\"\n")

set(old_targets spec generators compiler importer)
set(new_targets layer conv codegen onnx)
foreach(old new IN ZIP_LISTS old_targets new_targets)
  add_library(convc_${old} INTERFACE)
  target_link_libraries(convc_${old} INTERFACE convc_${new})
  add_library(convc::${old} ALIAS convc_${old})
  set_target_properties(convc_${old} PROPERTIES EXPORT_NAME ${old})
  list(APPEND CONVC_FORWARDING_TARGETS convc_${old})
endforeach()

if(NOT PROJECT_IS_TOP_LEVEL)
  target_include_directories(convc_support INTERFACE "$<BUILD_INTERFACE:${CONVC_FORWARDING_HEADERS}>")
endif()
