/* Preloaded, it has dlopen give the library STAND_IN_LIBRARY for the name STAND_IN_REPLACES. Libraries that link to the real
 * one still get that. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

void *dlopen(const char *file, int flags) {
    const char *replaced = getenv("STAND_IN_REPLACES");
    void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return real(file && replaced && !strcmp(file, replaced) ? getenv("STAND_IN_LIBRARY") : file, flags);
}
