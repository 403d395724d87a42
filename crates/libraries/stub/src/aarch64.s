// Label 2 is the function's slot and 3 its record. x16 holds no argument in any call.
// `hint 34` is `bti c`, spelled so that every assembler takes it.
.macro ldgpu_jump
  hint 34
  adrp x16, 2b
  add x16, x16, :lo12:2b
  ldar x16, [x16]
  cbz x16, 1f
  br x16
1: adrp x16, 3b
  add x16, x16, :lo12:3b
  b %LIBRARY%_resolve
.endm

// Asks libldgpu for the function whose record is in x16, keeping every argument register, and the
// registers that the callers of vector functions rely on.
  .p2align 2
  .type %LIBRARY%_resolve, %function
%LIBRARY%_resolve:
  .cfi_startproc
  stp x29, x30, [sp, #-480]!
  .cfi_def_cfa_offset 480
  .cfi_offset x29, -480
  .cfi_offset x30, -472
  mov x29, sp
  .irp n, 0,1,2,3,4,5,6,7,8
  str x\n, [sp, #16 + 8 * \n]
  .endr
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23
  str q\n, [sp, #96 + 16 * \n]
  .endr
  adrp x0, %LIBRARY%
  add x0, x0, :lo12:%LIBRARY%
  mov x1, x16
  add x2, sp, #16
  bl ldgpu_stub_resolve_1
  mov x16, x0
  mov x17, x1
  .irp n, 0,1,2,3,4,5,6,7,8
  ldr x\n, [sp, #16 + 8 * \n]
  .endr
  .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23
  ldr q\n, [sp, #96 + 16 * \n]
  .endr
  ldp x29, x30, [sp], #480
  .cfi_def_cfa_offset 0
  .cfi_restore x29
  .cfi_restore x30
  cbz x16, 1f
  br x16
  // There is no function, and x17 holds what to return in its place.
1: mov x0, x17
  mov x1, xzr
  .irp n, 0,1,2,3
  movi v\n\().2d, #0
  .endr
  ret
  .cfi_endproc
  .size %LIBRARY%_resolve, . - %LIBRARY%_resolve
