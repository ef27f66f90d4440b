#include <fmt/format.h>

#include "core/layer/names.h"
#include "core/support/error.h"
#include "tools/cli/commands.h"

namespace convc {
namespace {

namespace fs = std::filesystem;

std::string make_rule(const fs::path& archive, const fs::path& spec,
                      const std::vector<fs::path>& data_files) {
  const auto escaped = [](const fs::path& path) {
    std::string text;
    for (const char c : fs::absolute(path).string()) {
      if (c == ' ' || c == '#') text += '\\';
      text.append(c == '$' ? 2 : 1, c);
    }
    return text;
  };
  std::string rule = escaped(archive) + ": " + escaped(spec);
  for (const fs::path& file : data_files) rule += " \\\n  " + escaped(file);
  return rule + '\n';
}

// It is written last, so a fault must show before any output is replaced.
void check_depfile(const std::string& depfile, const std::string& folder) {
  if (depfile.empty()) return;
  const fs::path file = fs::weakly_canonical(fs::absolute(depfile));
  if (fs::is_directory(file))
    throw InputError(fmt::format("--depfile {}: it is a folder", depfile));
  // Compiling makes the output's folder and those above it.
  const fs::path down =
      fs::weakly_canonical(fs::absolute(folder)).lexically_relative(file.parent_path());
  const bool will_exist = !fs::exists(file.parent_path()) && *down.begin() != "..";
  if (will_exist || (fs::exists(file) && !fs::is_regular_file(file))) return;
  const TemporaryFolder probe(file.parent_path());
}

}  // namespace

void compile(const Request& request) {
  if (request.output.empty()) throw InputError("-o: expected a folder");
  if (const std::string fault = identifier_fault(request.name);
      !request.name.empty() && !fault.empty())
    throw InputError(fmt::format("--name {}: {}", request.name, fault));
  check_depfile(request.depfile, request.output);
  const Subject::Compiled compiled = subject_of(request).compile(request);
  if (request.depfile.empty()) return;
  replace_file(request.depfile, make_rule(fs::path(request.output) / ("lib" + compiled.name + ".a"),
                                          request.path, compiled.data_files));
}

}  // namespace convc
