convc_component(support
  SOURCES files.cpp interruption.cpp json_field.cpp process.cpp
  PUBLIC fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
