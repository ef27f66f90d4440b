convc_component(plan OPTIMISE 1
  SOURCES arena.cpp attention.cpp groups.cpp layer_choice.cpp layer_plan.cpp locality.cpp
          model_plan.cpp
          placement.cpp planner.cpp pooled_tiles.cpp recipe.cpp row_counters.cpp row_samples.cpp
          steps.cpp streams.cpp strides.cpp targets.cpp tiles.cpp view_formulas.cpp
          fused/device_layers.cpp fused/fuser.cpp fused/products.cpp fused/row_chains.cpp
          fused/windows.cpp
  PUBLIC convc_graph
  PRIVATE convc_reference convc_runtime convc_schedules)

set_target_properties(convc_plan PROPERTIES UNITY_BUILD_MODE GROUP)
get_target_property(sources convc_plan SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP plan)
list(FILTER sources INCLUDE REGEX "^fused/")
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP fused)
