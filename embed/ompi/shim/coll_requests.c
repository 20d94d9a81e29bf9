/* The collectives that do not block. Those of one communicator run in the order of their calls, in Open MPI's progress. */
#include "collectives.h"

#include "opal/runtime/opal_progress.h"

#include <stdatomic.h>

/* From coll_base_util.h, which needs a header that Open MPI does not install. The caller keeps the user's types and
 * operation in a request of this class. */
extern opal_class_t ompi_coll_base_nbc_request_t_class;

/* It guards every lane that does not block. */
static opal_mutex_t turn = OPAL_MUTEX_STATIC_INIT;
/* The lanes that have a job. */
static lane *_Atomic busy;
static uint32_t pending;
static bool is_registered;

static lane *first_busy(void) { return atomic_load_explicit(&busy, memory_order_relaxed); }

static void set_first_busy(lane *l) { atomic_store_explicit(&busy, l, memory_order_relaxed); }

/* ---- requests ---- */

static int free_request(ompi_request_t **request) {
    if (!REQUEST_COMPLETE(*request)) return MPI_ERR_REQUEST;
    ompi_communicator_t *comm = (*request)->req_mpi_object.comm;
    OMPI_REQUEST_FINI(*request);
    OBJ_RELEASE(*request);
    OBJ_RELEASE(comm);
    *request = MPI_REQUEST_NULL;
    return OMPI_SUCCESS;
}

static int cancel_request(ompi_request_t *request, int flag) {
    (void)request, (void)flag;
    return MPI_ERR_REQUEST;
}

/* It holds the communicator, and so the lane. */
static void set_up(ompi_request_t *request, ompi_communicator_t *comm) {
    OMPI_REQUEST_INIT(request, false);
    request->req_type = OMPI_REQUEST_COLL, request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_status = ompi_request_empty.req_status;
    request->req_free = free_request, request->req_cancel = cancel_request;
    request->req_mpi_object.comm = comm;
    OBJ_RETAIN(comm);
}

/* The request's callbacks may call MPI, so no lock is held. */
static void complete(job *j) {
    ompi_request_t *request = j->request;
    int error = request->req_status.MPI_ERROR = end_job(j, CORE_OK);
    free(j);
    opal_atomic_wmb();
    ompi_request_complete(request, true);
    if (OPAL_UNLIKELY(error)) OPAL_THREAD_ADD_FETCH32(&shim_failures, 1);
}

/* ---- progress ---- */

/* Moves the lane's jobs that have ended to the end of a list, and gives its new end. */
static job **advance(lane *l, job **end) {
    for (uint32_t code = core_test_collective(l->core); code != CORE_PENDING; code = core_start_collective(l->core, &l->first->call)) {
        job *j = *end = l->first;
        if (!j->error) j->error = error_of(code);
        end = &j->next;
        core_note_pending_collectives(--pending);
        if (!(l->first = j->next)) break;
    }
    *end = NULL;
    return end;
}

static int progress(void) {
    if (!first_busy() || OPAL_THREAD_TRYLOCK(&turn)) return 0;
    job *ended = NULL, **end = &ended;
    lane *remaining = first_busy();
    for (lane **link = &remaining, *l; (l = *link);) {
        end = advance(l, end);
        if (l->first) link = &l->next_busy;
        else *link = l->next_busy;
    }
    set_first_busy(remaining);
    OPAL_THREAD_UNLOCK(&turn);
    if (remaining) core_note_foreign_work();
    int count = 0;
    for (job *j; (j = ended); count++) {
        ended = j->next;
        complete(j);
    }
    return count;
}

/* Gives CORE_PENDING if the job now waits in its lane. */
static uint32_t enqueue(job *j, lane *l) {
    j->next = NULL;
    if (l->first) {
        l->last = l->last->next = j;
        return CORE_PENDING;
    }
    uint32_t code = core_start_collective(l->core, &j->call);
    if (code != CORE_PENDING) return code;
    l->first = l->last = j;
    l->next_busy = first_busy();
    set_first_busy(l);
    if (!is_registered) is_registered = opal_progress_register(progress) == OPAL_SUCCESS;
    core_note_foreign_work();
    return code;
}

int shim_begin_job(job *j, coll_module *module, ompi_communicator_t *comm, ompi_request_t **out) {
    lane *l = &module->nonblocking;
    ompi_request_t *request = j->request = (ompi_request_t *)opal_obj_new(&ompi_coll_base_nbc_request_t_class);
    if (!request) j->error = OMPI_ERR_OUT_OF_RESOURCE;
    if (OPAL_UNLIKELY(!l->core) && can_run(j)) j->error = shim_open_lane(module, l, comm) ?: j->error;
    if (!can_run(j)) {
        int error = end_job(j, CORE_FAILED);
        if (request) OBJ_RELEASE(request);
        free(j);
        return error;
    }
    set_up(*out = request, comm);
    OPAL_THREAD_LOCK(&turn);
    uint32_t code = enqueue(j, l);
    if (code == CORE_PENDING) core_note_pending_collectives(++pending);
    OPAL_THREAD_UNLOCK(&turn);
    if (code == CORE_PENDING) return OMPI_SUCCESS;
    if (!j->error) j->error = error_of(code);
    complete(j);
    return OMPI_SUCCESS;
}

void shim_stop_jobs(void) {
    if (is_registered) opal_progress_unregister(progress);
    is_registered = false;
}
