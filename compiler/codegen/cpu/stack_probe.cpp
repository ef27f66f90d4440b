#include "compiler/codegen/cpu/stack_probe.h"

#include <cstdint>
#include <cstring>

namespace convc {

// The frame's size is in rax, and every register is kept.
std::string stack_probe_source() {
  return R"(
.section .text$convc_sp,"xr"
.linkonce discard
.globl convc_sp
convc_sp:
  push %rax
  push %rcx
  lea 24(%rsp), %rcx
1:
  cmp $4096, %rax
  jb 2f
  sub $4096, %rax
  sub $4096, %rcx
  testb $0, (%rcx)
  jmp 1b
2:
  sub %rax, %rcx
  testb $0, (%rcx)
  pop %rcx
  pop %rax
  ret
)";
}

// Both names have eight letters, and so lie in the symbol's own entry.
std::string with_own_stack_probe(std::string object) {
  constexpr std::size_t kTableField = 8, kEntryBytes = 18;
  struct {
    std::uint32_t offset, count;
  } table{};
  std::memcpy(&table, object.data() + kTableField, sizeof table);
  for (std::size_t i = 0; i < table.count; ++i) {
    const std::size_t entry = table.offset + i * kEntryBytes;
    if (object.compare(entry, 8, "__chkstk") == 0) object.replace(entry, 8, "convc_sp");
  }
  return object;
}

}  // namespace convc
