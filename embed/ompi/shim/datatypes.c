/* Buffers that are not direct: evenly spaced blocks on the host go to the core's own mover, and the rest through a convertor. */
#include "datatypes.h"

#include "opal/datatype/opal_datatype_internal.h"

#include <string.h>

static size_t move(int32_t (*convert)(opal_convertor_t *, struct iovec *, uint32_t *, size_t *), void *convertor,
                   unsigned char *bytes, size_t length) {
    struct iovec piece = {bytes, length};
    uint32_t pieces = 1;
    return convert(convertor, &piece, &pieces, &length) < 0 ? 0 : length;
}

static size_t pack(void *convertor, size_t offset, unsigned char *bytes, size_t length) {
    (void)offset;
    return move(opal_convertor_pack, convertor, bytes, length);
}

static size_t unpack(void *convertor, size_t offset, unsigned char *bytes, size_t length) {
    (void)offset;
    return move(opal_convertor_unpack, convertor, bytes, length);
}

bool shim_as_blocks(data d, core_blocks *blocks) {
    const opal_datatype_t *type = &d.type->super;
    ptrdiff_t extent = type->ub - type->lb;
    if (!length_of(d)) return false;
    if (type->flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) return *blocks = (core_blocks){start_of(d), type->size, extent}, true;
    if (type->opt_desc.used != 1) return false;
    const ddt_elem_desc_t *only = &type->opt_desc.desc[0].elem;
    if (!(only->common.flags & OPAL_DATATYPE_FLAG_DATA) || !only->count) return false;
    *blocks = (core_blocks){(char *)d.address + only->disp, type->size / only->count, only->extent};
    return d.count == 1 || extent == (ptrdiff_t)only->count * only->extent;
}

core_buffer shim_begin_packing(data d, bool sending, packing *state) {
    state->held = NULL;
    bool needs_device_copy = is_on_device(d);
    if (!needs_device_copy && shim_as_blocks(d, &state->blocks))
        return (core_buffer){&state->blocks, length_of(d), sending ? core_pack_blocks : core_unpack_blocks};
    OBJ_CONSTRUCT(&state->convertor, opal_convertor_t);
    OMPI_DATATYPE_RETAIN(d.type); /* the user may free it while it is in use */
    state->held = d.type;
    (sending ? opal_convertor_copy_and_prepare_for_send : opal_convertor_copy_and_prepare_for_recv)(
        ompi_proc_local()->super.proc_convertor, &d.type->super, d.count, d.address, 0, &state->convertor);
    /* It has looked only at the base address, which may be MPI_BOTTOM. */
    if (needs_device_copy) state->convertor.flags |= SERIES_ON_DEVICE;
    return (core_buffer){&state->convertor, length_of(d), sending ? pack : unpack};
}

void shim_end_packing(packing *state) {
    if (!state->held) return;
    OBJ_DESTRUCT(&state->convertor);
    OMPI_DATATYPE_RELEASE(state->held);
}

void shim_move(data d, bool is_packing, const char *packed, size_t length) {
    if (!length) return;
    packing state;
    core_buffer buffer = buffer_of(d, is_packing, &state);
    if (!buffer.mover) {
        memcpy(is_packing ? (void *)packed : buffer.base, is_packing ? buffer.base : packed, length);
        return;
    }
    buffer.mover(buffer.base, 0, (unsigned char *)packed, length);
    shim_end_packing(&state);
}
