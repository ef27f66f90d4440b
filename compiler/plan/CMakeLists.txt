convc_component(plan OPTIMISE 1
  SOURCES arena.cpp attention.cpp groups.cpp layer_choice.cpp layer_plan.cpp locality.cpp
          model_plan.cpp
          placement.cpp planner.cpp pooled_tiles.cpp row_counters.cpp row_samples.cpp steps.cpp
          streams.cpp strides.cpp targets.cpp tiles.cpp view_formulas.cpp
  PUBLIC convc_graph
  PRIVATE convc_reference convc_runtime convc_schedules)
