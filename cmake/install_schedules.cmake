# The package's component `schedules`: the tool's own libraries, the headers that a schedule's author
# needs, and Halide's headers.

get_property(components GLOBAL PROPERTY CONVC_COMPONENTS)
list(REMOVE_ITEM components convc_llvm)
install(TARGETS ${components} EXPORT convc-schedules-targets
  ARCHIVE DESTINATION "${private_libdir}"
  INCLUDES DESTINATION "${private_includedir}" "${CMAKE_INSTALL_INCLUDEDIR}")

# Those that the manual names, and all that they include.
set(waiting compiler/plan/targets.h core/layer/plan.h runtime/src/cpu_features.h schedules/cpu/cpu.h
            schedules/cpu/cpu_schedule.h schedules/formats.h schedules/lowering.h schedules/schedule.h
            tools/cli/cli.h)
set(installed "")
while(waiting)
  list(POP_FRONT waiting header)
  if(header IN_LIST installed)
    continue()
  endif()
  list(APPEND installed ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION "${private_includedir}/${folder}")
  
  file(STRINGS ${header} includes REGEX "^#include \"")
  list(TRANSFORM includes REPLACE "^#include \"([^\"]*)\".*" "\\1")
  list(APPEND waiting ${includes})
endwhile()
install(EXPORT convc-schedules-targets NAMESPACE convc:: DESTINATION "${package_dir}")

get_target_property(halide_library Halide::Halide LOCATION)
get_target_property(halide_definitions Halide::Halide INTERFACE_COMPILE_DEFINITIONS)
get_target_property(halide_header Halide::Halide HEADER_SET)
list(FILTER halide_header INCLUDE REGEX "/Halide\\.h$")
cmake_path(GET halide_library FILENAME halide_library_name)
cmake_path(GET halide_header PARENT_PATH halide_includedir)
install(DIRECTORY "${halide_includedir}/" DESTINATION "${private_includedir}/halide"
        FILES_MATCHING PATTERN "Halide*.h")
install(FILES "${halide_includedir}/../share/doc/Halide/LICENSE.txt"
        DESTINATION "${CMAKE_INSTALL_DOCDIR}/licenses" RENAME halide.txt OPTIONAL)
