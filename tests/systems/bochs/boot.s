# A boot sector that enters 64-bit mode with AVX-512 on, loads the rest of its disk at 16 MB, and
# calls that.
.intel_syntax noprefix
.code16
  cli
  xor ax, ax
  mov ds, ax
  # The page tables map the first gigabyte to itself. Memory starts as zeros.
  mov dword ptr [0x1000], 0x2003
  mov dword ptr [0x2000], 0x3003
  mov di, 0x3000
  mov eax, 0x83
next_page:
  mov [di], eax
  add eax, 0x200000
  add di, 8
  cmp di, 0x4000
  jb next_page
  mov eax, 0x1000
  mov cr3, eax
  mov eax, 0x40620  # OSXSAVE, SSE and PAE
  mov cr4, eax
  mov ecx, 0xc0000080
  rdmsr
  or ax, 0x100  # long mode
  wrmsr
  lgdt [descriptors]
  mov eax, 0x80000033  # paging and protection
  mov cr0, eax
  ljmp 8, offset in_long_mode

.code64
in_long_mode:
  xor ecx, ecx
  xor edx, edx
  mov eax, 0xe7  # every vector register
  xsetbv
  # Thread-local variables lie below an address that points to itself.
  mov eax, 0x200000
  mov [rax], rax
  mov ecx, 0xc0000100
  wrmsr
  mov esp, 0x1000000
  mov edi, esp
  mov ebx, 0xe0000001  # the first ATA disk, and a sector's number
next_sector:
  mov dx, 0x1f2
  mov al, 1
  out dx, al
  mov eax, ebx
  .rept 4
  inc edx
  out dx, al
  shr eax, 8
  .endr
  inc edx
  mov al, 0x20  # read
  out dx, al
busy:
  in al, dx
  test al, 0x80
  jnz busy
  test al, 1  # an error, past the disk's end
  jnz loaded
  mov dx, 0x1f0
  mov ecx, 256
  rep insw
  inc ebx
  jmp next_sector
loaded:
  call rsp

# The unused first descriptor holds the table's own size and place.
descriptors:
  .word 15
  .long descriptors
  .word 0
  .quad 0x00209a0000000000
.org 510
  .word 0xaa55
