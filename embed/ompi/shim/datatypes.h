/* A user's buffer with its datatype, in the core's terms. */
#ifndef WEFTLINE_OMPI_DATATYPES_H
#define WEFTLINE_OMPI_DATATYPES_H

#include "shim.h"

typedef struct {
    const void *address;
    size_t count;
    ompi_datatype_t *type;
} data;

/* The state of a buffer's mover. */
typedef struct {
    /* The type that the convertor holds, if that is the one in use. */
    ompi_datatype_t *held;
    union {
        core_blocks blocks;
        opal_convertor_t convertor;
    };
} packing;

/* False unless the data is equal blocks that lie evenly apart. */
bool shim_as_blocks(data d, core_blocks *blocks);
core_buffer shim_begin_packing(data d, bool sending, packing *state);
void shim_end_packing(packing *state);
/* Packs or unpacks the first `length` bytes of the data. */
void shim_move(data d, bool is_packing, const char *packed, size_t length);

HOT size_t length_of(data d) { return d.count * d.type->super.size; }

/* The bytes from an element's first to its last. */
HOT size_t span_of(const ompi_datatype_t *type) { return type->super.true_ub - type->super.true_lb; }

HOT void *start_of(data d) { return (char *)d.address + d.type->super.true_lb; }

HOT bool is_contiguous(data d) {
    int flags = d.type->super.flags;
    return OPAL_LIKELY(flags & OPAL_DATATYPE_FLAG_NO_GAPS) || (d.count == 1 && (flags & OPAL_DATATYPE_FLAG_CONTIGUOUS)) || !length_of(d);
}

HOT bool is_on_device(data d) { return OPAL_UNLIKELY(shim_has_devices) && start_of(d) && shim_is_device_address(start_of(d)); }

/* Whether the core may take the buffer by its address. */
HOT bool is_direct(data d) { return is_contiguous(d) && !(is_on_device(d) && length_of(d)); }

/* The caller ends the packing if the buffer has a mover. */
HOT core_buffer buffer_of(data d, bool sending, packing *state) {
    return is_direct(d) ? (core_buffer){start_of(d), length_of(d), NULL} : shim_begin_packing(d, sending, state);
}

#endif
