// Names in a spec become C symbols and file names.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace convc {

// Each returns why the name cannot be used, or nothing if it can.
std::string identifier_fault(std::string_view name);
std::string kernel_name_fault(std::string_view name);

// The nearest C identifier: "my net-2" gives my_net_2, and "3x3" gives _3x3.
std::string make_identifier(std::string_view text);

// The kernels of one library, whose generated symbols must all differ.
class KernelNames {
 public:
  // Takes the name, or returns why it cannot be used.
  [[nodiscard]] std::string add(const std::string& name);

 private:
  std::map<std::string, std::string> owners_;  // of each symbol
};

// Escapes whatever a terminal would obey, apart from line ends.
std::string without_control_characters(const std::string& text);

}  // namespace convc
