# The tool embeds these sources and compiles them for each library's target. Building them here as
# well gives them warnings, lint and sanitizers.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" src/*.c)
list(FILTER sources EXCLUDE REGEX "^src/libc/")
convc_component(runtime OPTIMISE 1 SOURCES ${sources})
target_include_directories(convc_runtime PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
set_target_properties(convc_runtime PROPERTIES UNITY_BUILD OFF)
