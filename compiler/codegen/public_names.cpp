#include "compiler/codegen/public_names.h"

#include <fmt/format.h>

#include <regex>

#include "compiler/codegen/packed_layout.h"

namespace convc {

std::string public_tag(std::string_view description) {
  return fmt::format("{:012x}", stable_hash(description) >> 16);
}

std::string renames(const std::vector<PublicFunction>& functions, const std::string& tag) {
  std::string text;
  for (const PublicFunction& f : functions)
    text += fmt::format("#define {0} {0}_{1}\n", f.name, tag);
  return text;
}

std::string declarations_of(const std::vector<PublicFunction>& functions) {
  std::string text;
  for (const PublicFunction& f : functions)
    text += fmt::format("{} {}({});\n", f.result, f.name, f.parameters);
  return text;
}

std::string plain_forwarders(const std::vector<PublicFunction>& functions, const std::string& tag) {
  static const std::regex types("[^, ][^,]* |^void$");
  std::string text;
  for (const PublicFunction& f : functions) {
    text += fmt::format("#undef {1}\nCONVC_RT_EXPORT {0} {1}({2}) {{ return {1}_{3}({4}); }}\n",
                        f.result, f.name, f.parameters, tag,
                        std::regex_replace(f.parameters, types, ""));
  }
  return text;
}

}  // namespace convc
