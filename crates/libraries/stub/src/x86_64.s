// Label 2 is the function's slot and 3 its record. r11 holds no argument in any call.
.macro ldgpu_jump
  endbr64
  movq 2b(%rip), %r11
  testq %r11, %r11
  jz 1f
  jmp *%r11
1: leaq 3b(%rip), %r11
  jmp %LIBRARY%_resolve
.endm

// Asks libldgpu for the function whose record is in r11, keeping every argument register.
  .type %LIBRARY%_resolve, %function
%LIBRARY%_resolve:
  .cfi_startproc
  pushq %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  movq %rsp, %rbp
  .cfi_def_cfa_register %rbp
  .irp name, rbx, r10, rax, r9, r8, rcx, rdx, rsi, rdi
  pushq %\name
  .endr
  .cfi_offset %rbx, -24
  subq $2688, %rsp
  andq $-64, %rsp
  // Arguments may fill the SSE, AVX and AVX-512 registers, which are bits 1, 2 and 6 for xsave.
  // ebx remembers whether the system has that instruction.
  movl $1, %eax
  cpuid
  movl %ecx, %ebx
  btl $27, %ebx
  jnc 1f
  .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
  movq $0, \offset(%rsp)
  .endr
  movl $0x46, %eax
  xorl %edx, %edx
  xsave (%rsp)
  jmp 2f
1: fxsave (%rsp)
2: leaq %LIBRARY%(%rip), %rdi
  movq %r11, %rsi
  leaq -72(%rbp), %rdx
  call ldgpu_stub_resolve_1@PLT
  movq %rax, %r11
  testq %rax, %rax
  jz 5f
  btl $27, %ebx
  jnc 3f
  movl $0x46, %eax
  xorl %edx, %edx
  xrstor (%rsp)
  jmp 4f
3: fxrstor (%rsp)
4: leaq -72(%rbp), %rsp
  .irp name, rdi, rsi, rdx, rcx, r8, r9, rax, r10, rbx, rbp
  popq %\name
  .endr
  .cfi_remember_state
  .cfi_def_cfa %rsp, 8
  jmp *%r11
  .cfi_restore_state
  // There is no function, and rdx holds what to return in its place.
5: movq %rdx, %rax
  xorl %edx, %edx
  xorps %xmm0, %xmm0
  xorps %xmm1, %xmm1
  movq -8(%rbp), %rbx
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size %LIBRARY%_resolve, . - %LIBRARY%_resolve
