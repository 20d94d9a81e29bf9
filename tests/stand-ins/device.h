/* The memory of the stand-in GPU. Nothing is mapped at its addresses, and its bytes lie further on, where a program maps them. */
#include <stdbool.h>
#include <stdint.h>

#define DEVICE ((uintptr_t)1 << 45)
#define DEVICE_BYTES ((uintptr_t)1 << 30)

static inline bool is_device(const void *address) { return (uintptr_t)address - DEVICE < DEVICE_BYTES; }

static inline void *host_view(const void *address) { return (char *)address + DEVICE_BYTES; }
