/* Puts, gets and accumulates, and the requests for them. */
#include "windows.h"

#include <string.h>

/* ---- operations ---- */

/* `source` and `result` may be null. */
static __attribute__((noinline)) int scatter(ompi_win_t *win, core_operation operation, const ompi_datatype_t *whole,
                                             data target, const data *source, const data *result) {
    const data *buffers[] = {&target, source, result};
    flattened flats[3];
    bool went_well = true;
    for (int i = 0; i < 3; i++)
        if (buffers[i]) went_well &= shim_flatten(*buffers[i], whole, &flats[i]);
    window_code code = !went_well ? WINDOW_MEMORY
                                  : core_access_scattered(window_of(win), operation, &flats[0].flat,
                                                          source ? &flats[1].flat : NULL, result ? &flats[2].flat : NULL);
    for (int i = 0; i < 3; i++)
        if (buffers[i]) shim_end_flat(&flats[i]);
    return window_error(code);
}

/* Whether the target's data is one block that begins at its displacement. */
HOT bool is_plain(data target) { return is_contiguous(target) && !target.type->super.true_lb; }

HOT bool fits(const data *buffer, data target) { return !buffer || (is_contiguous(*buffer) && length_of(*buffer) == length_of(target)); }

static int put(const void *address, int count, ompi_datatype_t *type, int rank, ptrdiff_t displacement, int target_count,
               ompi_datatype_t *target_type, ompi_win_t *win) {
    data source = {address, count, type}, target = {NULL, target_count, target_type};
    if (OPAL_LIKELY(is_plain(target) && fits(&source, target)))
        return window_error(core_put(window_of(win), rank, displacement, start_of(source), length_of(target)));
    return scatter(win, (core_operation){displacement, rank, .kind = CORE_WRITE}, NULL, target, &(data){address, count, type}, NULL);
}

static int get(void *address, int count, ompi_datatype_t *type, int rank, ptrdiff_t displacement, int target_count,
               ompi_datatype_t *target_type, ompi_win_t *win) {
    data result = {address, count, type}, target = {NULL, target_count, target_type};
    if (OPAL_LIKELY(is_plain(target) && fits(&result, target)))
        return window_error(core_get(window_of(win), rank, displacement, start_of(result), length_of(target)));
    return scatter(win, (core_operation){displacement, rank, .kind = CORE_READ}, NULL, target, NULL, &(data){address, count, type});
}

HOT core_operation atomic(int rank, ptrdiff_t displacement, MPI_Op op, const ompi_datatype_t *primitive, bool fetches) {
    reduction r = op == MPI_NO_OP || op == MPI_REPLACE ? (reduction){CORE_REPLACE, 0} : shim_reduction(op, primitive);
    uint8_t kind = op == MPI_NO_OP ? CORE_READ : fetches ? CORE_FETCH_REDUCE : CORE_REDUCE;
    return (core_operation){displacement, rank, kind, r.operator, r.element, primitive ? span_of(primitive) : 1};
}

HOT int combine(ompi_win_t *win, int rank, ptrdiff_t displacement, MPI_Op op, data target, const data *source, const data *result) {
    if (!length_of(target)) return MPI_SUCCESS;
    /* A type that mixes several has none, and can only be replaced or read. */
    const ompi_datatype_t *primitive =
        ompi_datatype_is_predefined(target.type) ? target.type : ompi_datatype_get_single_predefined_type_from_args(target.type);
    if (op == MPI_NO_OP && !result) return MPI_SUCCESS;
    if (op == MPI_NO_OP) source = NULL;
    core_operation operation = atomic(rank, displacement, op, primitive, result);
    if (operation.operator == CORE_OPERATORS) return MPI_ERR_OP;
    const ompi_datatype_t *whole = primitive && span_of(primitive) != primitive->super.size ? primitive : NULL;
    if (OPAL_UNLIKELY(whole || !is_plain(target) || !fits(source, target) || !fits(result, target)))
        return scatter(win, operation, whole, target, source, result);
    return window_error(core_access(window_of(win), operation, source ? start_of(*source) : NULL,
                                    result ? start_of(*result) : NULL, length_of(target)));
}

static int accumulate(const void *address, int count, ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                      int target_count, ompi_datatype_t *target_type, MPI_Op op, ompi_win_t *win) {
    return combine(win, rank, displacement, op, (data){NULL, target_count, target_type}, &(data){address, count, type}, NULL);
}

static int get_accumulate(const void *address, int count, ompi_datatype_t *type, void *result, int result_count,
                          ompi_datatype_t *result_type, int rank, ptrdiff_t displacement, int target_count,
                          ompi_datatype_t *target_type, MPI_Op op, ompi_win_t *win) {
    return combine(win, rank, displacement, op, (data){NULL, target_count, target_type}, &(data){address, count, type},
                   &(data){result, result_count, result_type});
}

static int fetch_and_op(const void *address, void *result, ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                        MPI_Op op, ompi_win_t *win) {
    if (OPAL_UNLIKELY(!ompi_datatype_is_predefined(type) || !type->super.size))
        return get_accumulate(address, 1, type, result, 1, type, rank, displacement, 1, type, op, win);
    core_operation operation = atomic(rank, displacement, op, type, true);
    if (OPAL_UNLIKELY(operation.operator == CORE_OPERATORS)) return MPI_ERR_OP;
    return window_error(core_access(window_of(win), operation, address, result, operation.element_bytes));
}

static int compare_and_swap(const void *address, const void *expected, void *result, ompi_datatype_t *type, int rank,
                            ptrdiff_t displacement, ompi_win_t *win) {
    unsigned char both[64];
    size_t size = type->super.size;
    if (!size || 2 * size > sizeof both || size != span_of(type) || type->super.true_lb) return MPI_ERR_TYPE;
    memcpy(both, address, size);
    memcpy(both + size, expected, size);
    core_operation operation = {displacement, rank, .kind = CORE_COMPARE_SWAP, .element_bytes = size};
    return window_error(core_access(window_of(win), operation, both, result, size));
}

/* ---- requests ---- */

static volatile int32_t pending_requests;

/* The user holds one reference to a request, and the core another while it is pending. */
static int free_request(ompi_request_t **handle) {
    ompi_request_t *request = *handle;
    *handle = MPI_REQUEST_NULL;
    OMPI_REQUEST_FINI(request);
    OBJ_RELEASE(request);
    return OMPI_SUCCESS;
}

static void finish_request(ompi_request_t *request, window_code code) {
    request->req_status.MPI_ERROR = window_error(code);
    if (code != WINDOW_OK) OPAL_THREAD_ADD_FETCH32(&shim_failures, 1);
    opal_atomic_wmb();
    ompi_request_complete(request, true);
    OBJ_RELEASE(request);
    OPAL_THREAD_ADD_FETCH32(&pending_requests, -1);
}

int shim_finish_window_requests(void) {
    int count = 0;
    window_code code;
    for (ompi_request_t *request; pending_requests && (request = core_next_finished(&code)); count++) finish_request(request, code);
    return count;
}

int shim_request_for(int error, int rank, ompi_win_t *win, ompi_request_t **out) {
    if (error) return error;
    ompi_request_t *request = OBJ_NEW(ompi_request_t);
    if (!request) return OMPI_ERR_OUT_OF_RESOURCE;
    OMPI_REQUEST_INIT(request, false);
    request->req_type = OMPI_REQUEST_WIN;
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_status = ompi_status_empty;
    request->req_free = free_request;
    request->req_mpi_object.win = win;
    OBJ_RETAIN(request);
    OPAL_THREAD_ADD_FETCH32(&pending_requests, 1);
    bool is_pending = false;
    window_code code = core_watch(window_of(win), rank, request, &is_pending);
    if (!is_pending) finish_request(request, code);
    *out = request;
    return OMPI_SUCCESS;
}

static int rput(const void *address, int count, ompi_datatype_t *type, int rank, ptrdiff_t displacement, int target_count,
                ompi_datatype_t *target_type, ompi_win_t *win, ompi_request_t **out) {
    return shim_request_for(win->w_osc_module->osc_put(address, count, type, rank, displacement, target_count, target_type, win), rank, win, out);
}

static int rget(void *address, int count, ompi_datatype_t *type, int rank, ptrdiff_t displacement, int target_count,
                ompi_datatype_t *target_type, ompi_win_t *win, ompi_request_t **out) {
    return shim_request_for(win->w_osc_module->osc_get(address, count, type, rank, displacement, target_count, target_type, win), rank, win, out);
}

static int raccumulate(const void *address, int count, ompi_datatype_t *type, int rank, ptrdiff_t displacement,
                       int target_count, ompi_datatype_t *target_type, MPI_Op op, ompi_win_t *win, ompi_request_t **out) {
    return shim_request_for(win->w_osc_module->osc_accumulate(address, count, type, rank, displacement, target_count, target_type, op, win), rank, win, out);
}

static int rget_accumulate(const void *address, int count, ompi_datatype_t *type, void *result, int result_count,
                           ompi_datatype_t *result_type, int rank, ptrdiff_t displacement, int target_count,
                           ompi_datatype_t *target_type, MPI_Op op, ompi_win_t *win, ompi_request_t **out) {
    int error = win->w_osc_module->osc_get_accumulate(address, count, type, result, result_count, result_type, rank, displacement,
                                                      target_count, target_type, op, win);
    return shim_request_for(error, rank, win, out);
}

void shim_offer_access(ompi_osc_base_module_t *module) {
    module->osc_put = put;
    module->osc_get = get;
    module->osc_accumulate = accumulate;
    module->osc_get_accumulate = get_accumulate;
    module->osc_fetch_and_op = fetch_and_op;
    module->osc_compare_and_swap = compare_and_swap;
    module->osc_rput = rput;
    module->osc_rget = rget;
    module->osc_raccumulate = raccumulate;
    module->osc_rget_accumulate = rget_accumulate;
}
