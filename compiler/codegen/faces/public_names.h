// Keeps two libraries that use one name from running each other's code.
//
// A header renames each function to end in a tag, a hash of what the kernel or model computes, so
// a caller links only to its own library. The plain names are defined too, in the same object, for
// callers without the header. A link that needs both objects therefore fails on those.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace convc {

struct PublicFunction {
  std::string result, name, parameters;
  std::string body{};  // in which `$name` stands for what its face says
};

// It must not depend on the target or the plan, so that one header serves an app's every build.
std::string public_tag(std::string_view description);

// For the header. The macros come before the declarations.
std::string renames(const std::vector<PublicFunction>& functions, const std::string& tag);
std::string declarations_of(const std::vector<PublicFunction>& functions);

// The file that defines the functions has other names too, and a model called `tile` or `observe`
// would meet some. So it begins with these macros, which move every such name out of the way.
std::string names_set_aside(const std::vector<PublicFunction>& functions);
// Under their tagged names, and then, at the file's end, under their plain ones.
std::string definitions_of(const std::vector<PublicFunction>& functions, const std::string& tag);
std::string plain_forwarders(const std::vector<PublicFunction>& functions, const std::string& tag);

// Whether the C library has a NAME_create or a NAME_destroy of its own.
bool system_has_constructor(const std::string& name);

// The text of NAME.h. Where the C library has a header of that name, which -I would hide, it stands
// for that one too.
std::string beside_system_header(const std::string& name, const std::string& header);

}  // namespace convc
