convc_component(plan
  SOURCES planner.cpp targets.cpp
          # Whole models.
          arena.cpp groups.cpp layer_choice.cpp model_plan.cpp placement.cpp steps.cpp strides.cpp
          locality.cpp streams.cpp tiles.cpp view_formulas.cpp
  PUBLIC convc_graph
  PRIVATE convc_reference convc_runtime convc_schedules)
