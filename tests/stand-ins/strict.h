/* What the strict layers share. STAND_IN names the device, and STAND_IN_LOG a file for what they saw. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

/* Ends the process unless the rule holds. */
#define RULE(holds, ...)                                          \
    do {                                                          \
        if (!(holds)) {                                           \
            fprintf(stderr, "BREACH on %s: ", getenv("STAND_IN")); \
            fprintf(stderr, __VA_ARGS__);                         \
            fputc('\n', stderr);                                  \
            abort();                                              \
        }                                                         \
    } while (0)

#define NOTE(...)                                       \
    do {                                                \
        FILE *log_ = fopen(getenv("STAND_IN_LOG"), "a"); \
        fprintf(log_, __VA_ARGS__);                     \
        fclose(log_);                                   \
    } while (0)

/* Defines `device`, the entry of `devices` that is asked for. */
#define CHOOSE_DEVICE                                                        \
    static __typeof__(devices[0]) *device;                                   \
    __attribute__((constructor)) static void choose_device(void) {           \
        for (size_t i = 0; i < COUNT(devices); i++)                          \
            if (!strcmp(devices[i].name, getenv("STAND_IN"))) device = &devices[i]; \
        RULE(device, "there is no such stand-in");                           \
    }

static inline bool covers(uintptr_t start, size_t length, uintptr_t inner, size_t inner_length) {
    return inner >= start && inner + inner_length <= start + length;
}
