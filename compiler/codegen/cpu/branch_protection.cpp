#include "compiler/codegen/cpu/branch_protection.h"

#include <fmt/format.h>

#include <regex>
#include <set>
#include <sstream>

namespace convc {
namespace {

// One GNU property: its type, and the bits of the features that the object supports.
constexpr const char* kNote = R"(
.section .note.gnu.property,"a",%note
.p2align 3
.long 4, 16, 5
.asciz "GNU"
.long {:#x}, 4, {}, 0
)";
constexpr unsigned kX86Features = 0xc0000002, kIndirectBranchesAndShadowStack = 3;
constexpr unsigned kArmFeatures = 0xc0000000, kBranchTargets = 1;

// Functions, and the entries of jump tables.
std::set<std::string> indirect_targets(const std::string& assembly) {
  static const std::regex target(R"(\t\.type\t([^,]+),[@%]function|\t\.\w+\t\(?(\.LBB\w+)[^#/]*)");
  std::set<std::string> labels;
  std::istringstream lines(assembly);
  std::smatch match;
  for (std::string line; std::getline(lines, line);) {
    if (line.rfind("\t.", 0) == 0 && std::regex_search(line, match, target))
      labels.insert(match[1].str() + match[2].str());
  }
  return labels;
}

}  // namespace

std::string with_branch_protection(const std::string& assembly, Processor processor) {
  const bool is_arm = processor == Processor::Arm;
  const std::set<std::string> targets = indirect_targets(assembly);
  std::string text;
  std::istringstream lines(assembly);
  for (std::string line; std::getline(lines, line);) {
    text += line + '\n';
    // The hint is `bti jc`, which older processors and assemblers take too.
    if (targets.count(line.substr(0, line.find(':'))) > 0)
      text += is_arm ? "\thint\t#38\n" : "\tendbr64\n";
  }
  return text + fmt::format(kNote, is_arm ? kArmFeatures : kX86Features,
                            is_arm ? kBranchTargets : kIndirectBranchesAndShadowStack);
}

std::vector<std::string> branch_protection_flags(Processor processor) {
  // Some distributions' helpers for atomics are not marked.
  if (processor == Processor::Arm) return {"-mbranch-protection=standard", "-mno-outline-atomics"};
  if (processor == Processor::X86) return {"-fcf-protection=full"};
  return {};
}

}  // namespace convc
