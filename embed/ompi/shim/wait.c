/* MPI_Wait and its kin spin outside the PML. These wrappers do the waiting in the core, which can sleep,
 * and then let Open MPI's own functions collect all but the plainest results. */
#include "shim.h"

static ompi_request_fns_t original;

typedef struct {
    ompi_request_t **requests;
    size_t count, next;
    int32_t failures;
} watch;

static bool is_active(const ompi_request_t *request) { return request->req_state != OMPI_REQUEST_INACTIVE; }

static bool is_foreign(const ompi_request_t *request) { return request->req_type != OMPI_REQUEST_PML; }

static bool is_complete(void *request) { return REQUEST_COMPLETE((ompi_request_t *)request); }

static bool any_is_complete(void *state) {
    const watch *w = state;
    bool any_active = false;
    for (size_t i = 0; i < w->count; i++) {
        if (!is_active(w->requests[i])) continue;
        if (REQUEST_COMPLETE(w->requests[i])) return true;
        any_active = true;
    }
    return !any_active;
}

static bool has_failed(const ompi_request_t *request) {
    return is_active(request) && REQUEST_COMPLETE(request) && request->req_status.MPI_ERROR != MPI_SUCCESS;
}

/* MPI_Waitall returns at the first failure, since the other requests may never complete after it. */
static bool next_is_complete(void *state) {
    watch *w = state;
    if (REQUEST_COMPLETE(w->requests[w->next])) return true;
    if (w->failures == shim_failures) return false;
    w->failures = shim_failures;
    for (size_t i = 0; i < w->count; i++)
        if (has_failed(w->requests[i])) return w->next = w->count, true;
    return false;
}

/* Another component's request is first waited for as Open MPI would, which is quickest if that is soon over. */
HOT void await(bool (*ready)(void *), void *state, bool foreign, core_room *room) {
    enum { FOREIGN_SPINS = 64 };
    for (int spin = 0; foreign && spin < FOREIGN_SPINS; spin++) {
        shim_run_progress(true);
        if (ready(state)) return;
    }
    core_wait(ready, state, foreign, ready != any_is_complete, room);
}

static void await_any(size_t count, ompi_request_t **requests) {
    watch w = {requests, count, 0, 0};
    bool foreign = false;
    if (any_is_complete(&w)) return;
    for (size_t i = 0; i < count; i++) foreign |= is_active(requests[i]) && is_foreign(requests[i]);
    await(any_is_complete, &w, foreign, NULL);
}

static int wait_one(ompi_request_t **request, ompi_status_public_t *status) {
    if (!REQUEST_COMPLETE(*request) && is_active(*request)) await(is_complete, *request, is_foreign(*request), shim_room(*request));
    return original.req_wait(request, status);
}

static int wait_any(size_t count, ompi_request_t **requests, int *index, ompi_status_public_t *status) {
    await_any(count, requests);
    return original.req_wait_any(count, requests, index, status);
}

static int wait_some(size_t count, ompi_request_t **requests, int *found, int *indices, ompi_status_public_t *statuses) {
    await_any(count, requests);
    return original.req_wait_some(count, requests, found, indices, statuses);
}

static int wait_all(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses) {
    for (watch w = {requests, count, 0, 0}; w.next < count; w.next++) {
        ompi_request_t *request = requests[w.next];
        if (!REQUEST_COMPLETE(request) && is_active(request)) await(next_is_complete, &w, is_foreign(request), shim_room(request));
    }
    size_t done = shim_collect(count, requests, statuses);
    return done == count ? OMPI_SUCCESS : original.req_wait_all(count - done, requests + done, statuses ? statuses + done : NULL);
}

void shim_wrap_waits(void) {
    if (original.req_wait) return;
    original = ompi_request_functions;
    ompi_request_functions.req_wait = wait_one;
    ompi_request_functions.req_wait_any = wait_any;
    ompi_request_functions.req_wait_some = wait_some;
    ompi_request_functions.req_wait_all = wait_all;
}

void shim_unwrap_waits(void) {
    if (original.req_wait) ompi_request_functions = original;
    original.req_wait = NULL;
}
