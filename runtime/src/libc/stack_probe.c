/* Windows grows a stack one page at a time, so a large frame must first touch its pages. MinGW
 * lacks Microsoft's routine for that on x86, so an archive has its own. The frame's size is in rax,
 * and every register is kept. */
#if defined(_WIN32) && defined(__x86_64__)
__asm__(
    ".section .text$convc_sp,\"xr\"\n.linkonce discard\n.globl convc_sp\n"
    "convc_sp: push %rax; push %rcx; lea 24(%rsp), %rcx\n"
    "1: cmp $4096, %rax; jb 2f; sub $4096, %rax; sub $4096, %rcx; testb $0, (%rcx); jmp 1b\n"
    "2: sub %rax, %rcx; testb $0, (%rcx); pop %rcx; pop %rax; ret\n.text");
#endif
