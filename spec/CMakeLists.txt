convc_component(spec
  SOURCES plan.cpp problem.cpp
  PUBLIC fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
