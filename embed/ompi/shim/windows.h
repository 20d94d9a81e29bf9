/* What the Rust core offers for windows, whose other half is ../src/windows, and what the files of the osc share. */
#ifndef WEFTLINE_OMPI_WINDOWS_H
#define WEFTLINE_OMPI_WINDOWS_H

#include "datatypes.h"
#include "reductions.h"

#include "ompi/mca/osc/osc.h"
#include "ompi/win/win.h"

typedef struct core_window core_window;

/* The core has printed the cause of any but the first. */
typedef enum { WINDOW_OK, WINDOW_RANK, WINDOW_RANGE, WINDOW_EPOCH, WINDOW_ATTACHMENT, WINDOW_MEMORY, WINDOW_FAILED } window_code;
enum core_flavor { CORE_CREATE, CORE_ALLOCATE, CORE_SHARED, CORE_DYNAMIC };
enum core_kind { CORE_WRITE, CORE_READ, CORE_REDUCE, CORE_FETCH_REDUCE, CORE_COMPARE_SWAP };

typedef struct {
    const uint32_t *peers;
    uint32_t size, rank, context, flavor;
    void *base;
    size_t length, unit;
    bool is_apart;
    /* Any thread may call it. */
    bool (*reduce)(uint8_t operator, uint8_t element, const unsigned char *from, unsigned char *into, size_t length);
} core_wanted;

/* `base` is null if the memory is not mapped here. */
typedef struct {
    void *base;
    size_t length, unit;
} core_part;

/* With `element_bytes` at 0 it is a put or a get, and otherwise atomic. */
typedef struct {
    ptrdiff_t displacement;
    uint32_t rank;
    uint8_t kind, operator, element, element_bytes;
} core_operation;

/* A flattened datatype: `count` elements, `extent` apart, each of these blocks. */
typedef struct {
    const void *base;
    core_block *blocks;
    size_t blocks_count, count;
    ptrdiff_t extent;
} core_flat;

/* Memory that a window can map into other processes, or null. core_free gives false for any other. */
void *core_allocate(size_t length, size_t alignment);
bool core_free(void *start);

window_code core_window_new(const core_wanted *wanted, core_window **window);
window_code core_window_free(core_window *window);
window_code core_window_part(core_window *window, uint32_t rank, core_part *part);
window_code core_window_attach(core_window *window, void *base, size_t length);
window_code core_window_detach(core_window *window, const void *base);

window_code core_put(core_window *window, uint32_t rank, ptrdiff_t displacement, const void *source, size_t length);
window_code core_get(core_window *window, uint32_t rank, ptrdiff_t displacement, void *result, size_t length);
/* The source of a compare and swap is the new value, and then the expected one. */
window_code core_access(core_window *window, core_operation operation, const void *source, void *result, size_t length);
window_code core_access_scattered(core_window *window, core_operation operation, const core_flat *target,
                                  const core_flat *source, const core_flat *result);
/* If the buffers of the operations on a rank are still in use, core_next_finished gives `request` once they are not. */
window_code core_watch(core_window *window, uint32_t rank, void *request, bool *is_pending);
void *core_next_finished(window_code *code);

window_code core_fence(core_window *window);
window_code core_post(core_window *window, const int *origins, size_t count);
window_code core_start(core_window *window, const int *targets, size_t count);
window_code core_complete(core_window *window);
window_code core_wait_for_origins(core_window *window);
window_code core_test_origins(core_window *window, bool *is_over);
window_code core_lock_rank(core_window *window, uint32_t rank, bool is_exclusive, bool is_checked);
window_code core_unlock_rank(core_window *window, uint32_t rank);
window_code core_lock_all(core_window *window, bool is_checked);
window_code core_unlock_all(core_window *window);
window_code core_flush(core_window *window, uint32_t rank);
window_code core_flush_all(core_window *window);
window_code core_flush_local(core_window *window, uint32_t rank);
window_code core_flush_local_all(core_window *window);
void core_sync(core_window *window);

/* ---- the shim's own ---- */

typedef struct {
    ompi_osc_base_module_t base;
    core_window *window;
    /* It gives the window a context of its own. */
    ompi_communicator_t *comm;
} window_module;

HOT core_window *window_of(ompi_win_t *win) { return ((window_module *)win->w_osc_module)->window; }

HOT int window_error(window_code code) {
    static const int errors[] = {MPI_SUCCESS,        MPI_ERR_RANK,   MPI_ERR_RMA_RANGE, MPI_ERR_RMA_SYNC,
                                 MPI_ERR_RMA_ATTACH, MPI_ERR_NO_MEM, MPI_ERR_OTHER};
    return OPAL_LIKELY(code == WINDOW_OK) ? MPI_SUCCESS : errors[code];
}

/* osc_access.c */
void shim_offer_access(ompi_osc_base_module_t *module);
/* Makes the request for an operation that has just been started, unless that has failed. */
int shim_request_for(int error, int rank, ompi_win_t *win, ompi_request_t **out);
int shim_finish_window_requests(void);

/* osc_staging.c */
/* Wraps what shim_offer_access has offered. */
void shim_offer_staged_access(ompi_osc_base_module_t *module);

/* osc_epochs.c */
void shim_offer_epochs(ompi_osc_base_module_t *module);

/* flat.c */
typedef struct {
    core_flat flat;
    size_t capacity;
    core_block few[8];
} flattened;

/* With `whole`, a predefined type that has a hole, each such element is one block. False if memory has run out.
 * shim_end_flat follows in any case. */
bool shim_flatten(data d, const ompi_datatype_t *whole, flattened *into);
void shim_end_flat(flattened *f);

#endif
