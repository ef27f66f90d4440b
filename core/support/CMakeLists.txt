convc_component(support OPTIMISE 1
  SOURCES files.cpp interruption.cpp json_field.cpp process.cpp
  PUBLIC convc_llvm fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json)
