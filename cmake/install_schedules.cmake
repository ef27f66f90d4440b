# The package's component `schedules`: the tool's own libraries and headers, and Halide's headers.

get_property(components GLOBAL PROPERTY CONVC_COMPONENTS)
foreach(component IN LISTS components)
  get_target_property(folder ${component} SOURCE_DIR)
  file(RELATIVE_PATH relative_folder "${PROJECT_SOURCE_DIR}" "${folder}")
  if(relative_folder MATCHES "^(tests|benchmarks)")
    continue()
  endif()
  install(TARGETS ${component} EXPORT convc-schedules-targets
    ARCHIVE DESTINATION "${private_libdir}"
    INCLUDES DESTINATION "${private_includedir}" "${CMAKE_INSTALL_INCLUDEDIR}")
  install(DIRECTORY "${folder}/" DESTINATION "${private_includedir}/${relative_folder}"
          FILES_MATCHING PATTERN "*.h")
endforeach()
install(TARGETS ${CONVC_FORWARDING_TARGETS} EXPORT convc-schedules-targets)
install(DIRECTORY "${CONVC_FORWARDING_HEADERS}/" DESTINATION "${private_includedir}")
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
