/* A datatype as a list of blocks, which the core can walk without Open MPI. */
#include "windows.h"

#include <string.h>

static bool add_block(flattened *f, ptrdiff_t offset, size_t length) {
    core_flat *flat = &f->flat;
    if (flat->blocks_count) {
        core_block *last = &flat->blocks[flat->blocks_count - 1];
        if (last->offset + (ptrdiff_t)last->length == offset) {
            last->length += length;
            return true;
        }
    }
    if (flat->blocks_count == f->capacity) {
        core_block *more = realloc(flat->blocks == f->few ? NULL : flat->blocks, 4 * f->capacity * sizeof *more);
        if (!more) return false;
        if (flat->blocks == f->few) memcpy(more, f->few, sizeof f->few);
        flat->blocks = more;
        f->capacity *= 4;
    }
    flat->blocks[flat->blocks_count++] = (core_block){offset, length};
    return true;
}

/* Adds each element that begins in a piece. `passed` counts the bytes of data before that. */
static bool add_elements(flattened *f, struct iovec piece, size_t passed, const ompi_datatype_t *element) {
    size_t size = element->super.size;
    for (size_t start = (size - passed % size) % size; start < piece.iov_len; start += size)
        if (!add_block(f, (ptrdiff_t)piece.iov_base + start, span_of(element))) return false;
    return true;
}

static bool add_type(flattened *f, ompi_datatype_t *type, const ompi_datatype_t *whole) {
    enum { PIECES = 128 };
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_proc_local()->super.proc_convertor, &type->super, 1, NULL, 0, &convertor);
    bool went_well = true, is_done = false;
    for (size_t passed = 0; went_well && !is_done;) {
        struct iovec pieces[PIECES];
        uint32_t count = PIECES;
        size_t length;
        is_done = opal_convertor_raw(&convertor, pieces, &count, &length);
        for (uint32_t i = 0; went_well && i < count; passed += pieces[i++].iov_len) {
            if (!pieces[i].iov_len) continue;
            went_well = whole ? add_elements(f, pieces[i], passed, whole) : add_block(f, (ptrdiff_t)pieces[i].iov_base, pieces[i].iov_len);
        }
    }
    OBJ_DESTRUCT(&convertor);
    return went_well;
}

bool shim_flatten(data d, const ompi_datatype_t *whole, flattened *f) {
    f->flat = (core_flat){d.address, f->few, 0, 1, 0};
    f->capacity = sizeof f->few / sizeof *f->few;
    core_blocks even;
    if (!length_of(d)) return true;
    if (!whole && is_contiguous(d)) return add_block(f, d.type->super.true_lb, length_of(d));
    if (!whole && shim_as_blocks(d, &even)) {
        f->flat.count = length_of(d) / even.length;
        f->flat.extent = even.stride;
        return add_block(f, (char *)even.first - (char *)d.address, even.length);
    }
    f->flat.count = d.count;
    f->flat.extent = d.type->super.ub - d.type->super.lb;
    return add_type(f, d.type, whole);
}

void shim_end_flat(flattened *f) {
    if (f->flat.blocks != f->few) free(f->flat.blocks);
}
