# convc_embed_files(<target> <function> <base folder> <file>...)
#
# Compiles text files into <target>, so that the tool needs no data folder. Defines
#   const std::map<std::string, std::string_view>& convc::<function>();
# which maps each path, relative to the base folder, to the file's text.
function(convc_embed_files target function base)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp")
  list(TRANSFORM ARGN PREPEND "${base}/" OUTPUT_VARIABLE inputs)
  add_custom_command(
    OUTPUT "${source}"
    COMMAND "${CMAKE_COMMAND}" "-DFUNCTION=${function}" "-DBASE=${base}" "-DFILES=${ARGN}"
            "-DOUTPUT=${source}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${inputs} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS_EXPLICIT_ONLY VERBATIM)
  target_sources(${target} PRIVATE "${source}")
  set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)
endfunction()

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  set(entries "")
  foreach(file IN LISTS FILES)
    file(READ "${BASE}/${file}" text)
    string(APPEND entries "{\"${file}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(WRITE "${OUTPUT}" "#include <map>\n#include <string>\n#include <string_view>
namespace convc {
const std::map<std::string, std::string_view>& ${FUNCTION}() {
static const std::map<std::string, std::string_view> files = {\n${entries}};
return files;\n}\n}\n")
endif()
