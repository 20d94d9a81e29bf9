/* Operations on a window in the host's memory, whose buffers at the origin may be on a GPU.
 *
 * Such an operation works on copies in the host's memory, and ends before its call returns. */
#include "windows.h"

/* The calls for buffers on the host. */
static ompi_osc_base_module_t host;

/* A buffer, and what stands for it in the operation. */
typedef struct {
    data user;
    /* Laid out as the user's is. */
    void *address;
    char *memory;
} staged;

static bool copy(data from, data into) {
    char *packed = calloc(1, length_of(from));
    if (!packed) return false;
    shim_move(from, true, packed, length_of(from));
    shim_move(into, false, packed, length_of(from));
    free(packed);
    return true;
}

static data copy_of(const staged *s) { return (data){s->address, s->user.count, s->user.type}; }

static bool needs_copy(data d) { return d.count && length_of(d) && is_on_device(d); }

/* A result is copied in as well, since the operation may fill only a part of it. */
static bool stage(data d, staged *s) {
    *s = (staged){d, (void *)d.address, NULL};
    if (!needs_copy(d)) return true;
    ptrdiff_t gap;
    s->memory = malloc(opal_datatype_span(&d.type->super, d.count, &gap));
    s->address = s->memory - gap;
    return s->memory && copy(d, copy_of(s));
}

/* Waits for the operation that has been started on the copies, and frees them. */
static int finish(int error, int rank, ompi_win_t *win, staged *sources, staged *result) {
    bool has_copies = sources[0].memory || sources[1].memory || result->memory;
    ompi_request_t *request;
    if (!error && has_copies) error = shim_request_for(error, rank, win, &request) ?: ompi_request_wait(&request, MPI_STATUS_IGNORE);
    if (!error && result->memory && !copy(copy_of(result), result->user)) error = MPI_ERR_NO_MEM;
    free(sources[0].memory), free(sources[1].memory), free(result->memory);
    return error;
}

/* The body of a call. `call` finds the buffers in `sources` and `result`. */
#define STAGED(first, second, written, call)                                                      \
    staged sources[2] = {0}, result = {0};                                                        \
    bool has_memory = stage(first, &sources[0]) && stage(second, &sources[1]) && stage(written, &result); \
    return finish(has_memory ? host.call : MPI_ERR_NO_MEM, rank, win, sources, &result)

#define BUFFER(address, count, type) ((data){address, count, type})
#define NOTHING BUFFER(NULL, 0, MPI_BYTE)
#define TARGET int rank, ptrdiff_t displacement, int target_count, ompi_datatype_t *target_type
#define TO rank, displacement, target_count, target_type

static int put(const void *from, int count, ompi_datatype_t *type, TARGET, ompi_win_t *win) {
    STAGED(BUFFER(from, count, type), NOTHING, NOTHING, osc_put(sources[0].address, count, type, TO, win));
}

static int get(void *into, int count, ompi_datatype_t *type, TARGET, ompi_win_t *win) {
    STAGED(NOTHING, NOTHING, BUFFER(into, count, type), osc_get(result.address, count, type, TO, win));
}

static int accumulate(const void *from, int count, ompi_datatype_t *type, TARGET, MPI_Op op, ompi_win_t *win) {
    STAGED(BUFFER(from, count, type), NOTHING, NOTHING, osc_accumulate(sources[0].address, count, type, TO, op, win));
}

static int get_accumulate(const void *from, int count, ompi_datatype_t *type, void *into, int into_count,
                          ompi_datatype_t *into_type, TARGET, MPI_Op op, ompi_win_t *win) {
    STAGED(op == MPI_NO_OP ? NOTHING : BUFFER(from, count, type), NOTHING, BUFFER(into, into_count, into_type),
           osc_get_accumulate(sources[0].address, count, type, result.address, into_count, into_type, TO, op, win));
}

static int fetch_and_op(const void *from, void *into, ompi_datatype_t *type, int rank, ptrdiff_t displacement, MPI_Op op,
                        ompi_win_t *win) {
    STAGED(op == MPI_NO_OP ? NOTHING : BUFFER(from, 1, type), NOTHING, BUFFER(into, 1, type),
           osc_fetch_and_op(sources[0].address, result.address, type, rank, displacement, op, win));
}

static int compare_and_swap(const void *from, const void *expected, void *into, ompi_datatype_t *type, int rank,
                            ptrdiff_t displacement, ompi_win_t *win) {
    STAGED(BUFFER(from, 1, type), BUFFER(expected, 1, type), BUFFER(into, 1, type),
           osc_compare_and_swap(sources[0].address, sources[1].address, result.address, type, rank, displacement, win));
}

void shim_offer_staged_access(ompi_osc_base_module_t *module) {
    host = *module;
    module->osc_put = put;
    module->osc_get = get;
    module->osc_accumulate = accumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
}
