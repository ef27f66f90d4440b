# convc_use_halide_header(<target> <source>...)
#
# Halide.h is most of the build's time. The listed sources, which include it, share one precompiled
# copy and are not optimised: they only describe pipelines. The target's other sources are optimised.
function(convc_use_halide_header target)
  if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
    return()
  elseif(TARGET convc_conv AND NOT target STREQUAL "convc_conv")
    target_precompile_headers(${target} REUSE_FROM convc_conv)
  else()
    target_precompile_headers(${target} PRIVATE <Halide.h>)
  endif()
  target_compile_options(${target} PRIVATE -O0)
  get_target_property(others ${target} SOURCES)
  list(REMOVE_ITEM others ${ARGN})
  set_source_files_properties(${others} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O2)
endfunction()
