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
};

// It must not depend on the target or the plan, so that one header serves an app's every build.
std::string public_tag(std::string_view description);

// The macros, which come before the functions' declarations or definitions.
std::string renames(const std::vector<PublicFunction>& functions, const std::string& tag);
std::string declarations_of(const std::vector<PublicFunction>& functions);
// These follow the definitions.
std::string plain_forwarders(const std::vector<PublicFunction>& functions, const std::string& tag);

}  // namespace convc
