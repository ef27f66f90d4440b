convc_component(plan
  SOURCES planner.cpp targets.cpp
          # Whole models.
          arena.cpp groups.cpp layer_choice.cpp model_plan.cpp placement.cpp steps.cpp strides.cpp
  PUBLIC convc_graph
  PRIVATE convc_runtime convc_schedules)
