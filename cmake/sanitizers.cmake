# convc_add_sanitized_twin(<executable> <component>...) adds <executable>_sanitized: the same objects
# and libraries, but with these components built again under ASan and UBSan. Their objects come
# first on the link line, so the plain ones are never used, and nothing that includes Halide is
# compiled twice.

set(CONVC_SANITIZER_FLAGS -fsanitize=address,undefined -fno-sanitize-recover=all)

function(_convc_add_sanitized_component plain)
  get_target_property(folder ${plain} SOURCE_DIR)
  get_target_property(sources ${plain} SOURCES)
  # Generated sources, which hold only text, have absolute paths.
  list(FILTER sources INCLUDE REGEX "^[a-z]")
  list(TRANSFORM sources PREPEND "${folder}/")
  add_library(${plain}_sanitized OBJECT ${sources})
  get_target_property(is_unity ${plain} UNITY_BUILD)
  set_target_properties(${plain}_sanitized PROPERTIES UNITY_BUILD ${is_unity})
  foreach(property IN ITEMS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
    set_property(TARGET ${plain}_sanitized
                 PROPERTY ${property} "$<TARGET_PROPERTY:${plain},${property}>")
  endforeach()
  target_compile_options(${plain}_sanitized PRIVATE ${CONVC_SANITIZER_FLAGS} -O0 -g1)
  target_compile_definitions(${plain}_sanitized PRIVATE _GLIBCXX_ASSERTIONS)
  set_target_properties(${plain}_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endfunction()

function(convc_add_sanitized_twin executable)
  add_executable(${executable}_sanitized "$<TARGET_OBJECTS:${executable}>")
  foreach(component IN LISTS ARGN)
    if(NOT TARGET convc_${component}_sanitized)
      _convc_add_sanitized_component(convc_${component})
    endif()
    target_sources(${executable}_sanitized PRIVATE
                   "$<TARGET_OBJECTS:convc_${component}_sanitized>")
  endforeach()
  get_target_property(libraries ${executable} LINK_LIBRARIES)
  target_link_libraries(${executable}_sanitized PRIVATE ${libraries})
  target_link_options(${executable}_sanitized PRIVATE ${CONVC_SANITIZER_FLAGS})
  set_target_properties(${executable}_sanitized PROPERTIES LINKER_LANGUAGE CXX)
endfunction()
