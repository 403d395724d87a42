/* Written by `ldgpu stub`. Compile it as C or C++, with the include folders of the program that
 * uses it, and link with libldgpu in place of the library. */

%SETTINGS%
#if !defined __ELF__ || !defined __LP64__ || !(defined __x86_64__ || defined __aarch64__)
#error "ldgpu's stand-ins are for Linux on x86-64 and 64-bit Arm"
#endif

#if !defined LDGPU_BUILT_FOR && defined __has_include
#if __has_include(<cuda.h>)
#include <cuda.h>
#define LDGPU_BUILT_FOR (CUDA_VERSION / 1000)
#endif
#endif
#ifndef LDGPU_BUILT_FOR
#define LDGPU_BUILT_FOR 0
#endif
#if LDGPU_BUILT_FOR && LDGPU_BUILT_FOR != 12 && LDGPU_BUILT_FOR != 13 && !defined LDGPU_SONAME
#error "these stand-ins serve CUDA 12 and 13: for another version, give `ldgpu stub` the library's path"
#endif
#ifndef LDGPU_NAME
#define LDGPU_NAME ""
#endif

#ifdef LDGPU_SONAME
#include <dlfcn.h>
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The loader searches the run path of whichever file calls dlopen, so that is done from here. */
static void %LIBRARY%_open(void) {
#ifdef LDGPU_SONAME
    void *volatile handle = dlopen(LDGPU_SONAME, RTLD_LAZY);
    (void)handle;
#else
#define LDGPU_SONAME ""
#endif
}

struct %LIBRARY%_record {
    const char *catalogue_name;
    const char *soname;
    void (*open)(void);
    void *state;
    unsigned built_for;
    int status_without_library, status_without_function;
};
extern struct %LIBRARY%_record %LIBRARY% __attribute__((visibility("hidden")));
__attribute__((used)) struct %LIBRARY%_record %LIBRARY% = {
    LDGPU_NAME, LDGPU_SONAME, %LIBRARY%_open, 0, LDGPU_BUILT_FOR, %STATUSES%};

#ifdef __cplusplus
}
#endif

#undef LDGPU_BUILT_FOR
#undef LDGPU_NAME
#undef LDGPU_SONAME

/* Each function has a slot for the real address, and a record of two 32-bit numbers and a text.
 *   The distance from the record to the slot.
 *   What to do if the call cannot be made: 0 end the program, 1 return a status, 2 return zero,
 *   3 return the reason, 4 store the reason through the second argument and return zero, more: return a
 *   zeroed struct of that size.
 *   The name, then either its symbol version or what to call in the other CUDA version. */
#pragma GCC diagnostic ignored "-Woverlength-strings"
__asm__(
    ".pushsection .text\n"
    ".macro ldgpu_function symbol, returns, text\n"
    "  .pushsection .bss\n"
    "  .p2align 3\n"
    "2: .zero 8\n"
    "  .popsection\n"
    "  .pushsection .rodata\n"
    "  .p2align 2\n"
    "3: .long 2b - ., \\returns\n"
    "  .asciz \"\\text\"\n"
    "  .popsection\n"
    "  .weak \\symbol\n"
    "  .hidden \\symbol\n"
    "  .type \\symbol, %function\n"
    "  .p2align 5\n"
    "\\symbol:\n"
    "  ldgpu_jump\n"
    "  .size \\symbol, . - \\symbol\n"
    ".endm\n"
#ifdef __x86_64__
%X86_64%
#else
%AARCH64%
#endif
%FUNCTIONS%
/* For sources that ask for `name@VERSION`. The linker allows these only in a program. */
#if !defined __PIC__ || defined __PIE__
%BY_VERSION%
#endif
    ".purgem ldgpu_function\n"
    ".purgem ldgpu_jump\n"
    ".popsection\n");
