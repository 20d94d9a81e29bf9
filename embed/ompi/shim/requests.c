/* How requests are made, end and are freed. */
#include "requests.h"

#include "ompi/mca/pml/base/pml_base_bsend.h"

request *shim_spare_requests;
size_t shim_live_requests;
volatile int32_t shim_failures;

/* Drops a hold, under the lock. Gives the communicator if that is to be released, which must wait until after. */
HOT ompi_communicator_t *drop_hold(request *r) {
    if (--r->holders) return NULL;
    shim_live_requests--;
    OMPI_REQUEST_FINI(&r->base);
    r->next_spare = shim_spare_requests, shim_spare_requests = r;
    ompi_communicator_t *comm = r->base.req_mpi_object.comm;
    return count_users(comm, -1) ? NULL : comm;
}

/* Releasing a type can run the user's attribute callbacks, which may call MPI, so that waits for the unlock too. */
HOT void let_go(request *r) {
    void *held = lock();
    ompi_datatype_t *type = r->base.req_persistent && r->holders == 1 ? r->data.type : NULL;
    ompi_communicator_t *unused = drop_hold(r);
    unlock(held);
    if (OPAL_UNLIKELY(type != NULL)) OMPI_DATATYPE_RELEASE(type);
    if (unused) OBJ_RELEASE(unused);
}

static int free_request(ompi_request_t **base) {
    request *r = (request *)*base;
    *base = MPI_REQUEST_NULL;
    let_go(r);
    return OMPI_SUCCESS;
}

size_t shim_collect(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses) {
    size_t i = 0;
    void *held = lock();
    for (; i < count; i++) {
        ompi_request_t *base = requests[i];
        bool ours = base->req_free == free_request;
        if (!(ours || base == &ompi_request_empty) || base->req_persistent || !REQUEST_COMPLETE(base)) break;
        opal_atomic_rmb();
        if (base->req_status.MPI_ERROR != MPI_SUCCESS) break;
        if (statuses) statuses[i] = base->req_status;
        requests[i] = MPI_REQUEST_NULL;
        ompi_communicator_t *unused = ours ? drop_hold((request *)base) : NULL;
        if (OPAL_LIKELY(!unused)) continue;
        unlock(held);
        OBJ_RELEASE(unused);
        held = lock();
    }
    unlock(held);
    return i;
}

core_room *shim_room(ompi_request_t *base) { return base->req_free == free_request ? &((request *)base)->room : NULL; }

static int cancel_request(ompi_request_t *base, int flag) {
    (void)flag;
    if (!REQUEST_COMPLETE(base)) core_cancel(shim_room(base));
    return OMPI_SUCCESS;
}

request *shim_allocate_request(void) {
    request *r = calloc(1, sizeof *r);
    if (!r) return NULL;
    OBJ_CONSTRUCT(&r->base, ompi_request_t);
    r->base.req_type = OMPI_REQUEST_PML;
    r->base.req_start = shim_start, r->base.req_free = free_request, r->base.req_cancel = cancel_request;
    return r;
}

void shim_free_requests(void) {
    for (request *r; (r = shim_spare_requests); free(r)) {
        shim_spare_requests = r->next_spare;
        OBJ_DESTRUCT(&r->base);
    }
}

void shim_complete(core_room *room, const core_status *status) {
    request *r = (request *)((char *)room - offsetof(request, room));
    if (OPAL_UNLIKELY(r->packed)) r->packed = false, shim_end_packing(&r->state);
    if (OPAL_UNLIKELY(r->copy)) mca_pml_base_bsend_request_free(r->copy), r->copy = NULL;
    int error = r->base.req_status.MPI_ERROR = report(status, &r->base.req_status);
    /* Another thread may read the status as soon as it sees the request complete. */
    opal_atomic_wmb();
    ompi_request_complete(&r->base, true);
    if (OPAL_UNLIKELY(error)) OPAL_THREAD_ADD_FETCH32(&shim_failures, 1);
    shim_note_tag(status->tag);
    let_go(r);
}
