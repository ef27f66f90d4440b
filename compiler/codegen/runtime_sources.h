// The runtime's C sources, which the tool carries and compiles for each library's target.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace convc {

// By path within runtime/.
const std::map<std::string, std::string_view>& runtime_files();

// `text` with each internal name made particular to this release's runtime.
std::string runtime_symbol(std::string_view text);

// The named files of runtime/ as one text that includes only system headers.
std::string amalgamate(std::initializer_list<const char*> paths);

// C source that has the runtime's own declarations in place of the C library's headers.
std::string without_system_headers(const std::string& source);

// What a kernel's wrapper needs declared, the definitions for every library, and those that an
// OpenCL library adds.
std::string runtime_declarations(bool with_opencl = false);
std::string cpu_runtime_definitions();
std::string opencl_runtime_definitions();

// The same for a whole model, which also needs cpu_runtime_definitions().
std::string model_runtime_declarations(bool with_opencl = false);
std::string opencl_model_definitions();
std::string model_runtime_definitions();
std::string model_part_definitions();  // streams and tiles
std::string session_definitions();

}  // namespace convc
