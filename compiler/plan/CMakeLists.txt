convc_component(plan
  SOURCES planner.cpp targets.cpp
  PUBLIC convc_layer
  PRIVATE convc_runtime convc_schedules)
