/* libldgpu: finds CUDA's libraries, loads them, and explains what went wrong.
 *
 * Every function may be called from any thread, also before main. One that fails returns NULL and
 * leaves its reason for ldgpu_last_error. Texts are UTF-8, except that paths on Linux are bytes. */

#ifndef LDGPU_H
#define LDGPU_H

#ifdef __cplusplus
extern "C" {
#endif

/* A loaded library. It is never unloaded, so there is nothing to release. */
typedef struct ldgpu_library ldgpu_library;

typedef enum ldgpu_kind {
    LDGPU_LIBRARY = 0,
    LDGPU_HEADERS = 1, /* The answer is the folder to pass to -I. */
    LDGPU_PROGRAM = 2,
    LDGPU_STATIC_LIBRARY = 3,
    LDGPU_BITCODE = 4
} ldgpu_kind;

/* In place of a major version: the one already in use, or else the best that is installed. */
#define LDGPU_ANY_CUDA 0u

/* The path of a file such as "cublas" or "nvcc". Release it with ldgpu_free. Loads no library of
 * the toolkit. */
char *ldgpu_find(ldgpu_kind kind, const char *name, unsigned cuda_major);

void ldgpu_free(char *path);

/* Finds a library such as "cublas", and loads it after the libraries that it needs. */
const ldgpu_library *ldgpu_load(const char *name, unsigned cuda_major);

/* Loads any library by its path, or by a name that the system loader can find. */
const ldgpu_library *ldgpu_open(const char *path);

/* The address of a function or variable. A NULL library gives NULL and keeps the last error, so
 * the result of ldgpu_load can be passed unchecked. */
void *ldgpu_symbol(const ldgpu_library *library, const char *name);

/* The path that a library was loaded by. Release it with ldgpu_free. */
char *ldgpu_library_path(const ldgpu_library *library);

/* The CUDA major version that a library belongs to, or 0 if it belongs to none. */
unsigned ldgpu_library_cuda(const ldgpu_library *library);

/* Why this thread's last failed call failed, be it one of the above or a call to a stand-in from
 * `ldgpu stub` that could not be forwarded. NULL if none has. Valid until the next such failure. */
const char *ldgpu_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
