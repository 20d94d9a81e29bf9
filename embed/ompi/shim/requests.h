/* Open MPI's requests, each with the core's record inside.
 *
 * Under MPI_THREAD_MULTIPLE the core's lock guards their counts and the spare ones, which spares atomic instructions. */
#ifndef WEFTLINE_OMPI_REQUESTS_H
#define WEFTLINE_OMPI_REQUESTS_H

#include "datatypes.h"

typedef struct request {
    ompi_request_t base;
    struct request *next_spare;
    /* One for the user, and one while the core has it. */
    int32_t holders;
    /* Whether `state` is in use. */
    bool packed;
    /* A buffered send's copy, in the buffer that the user attached. */
    void *copy;
    core_room room;
    /* What a persistent request starts with. */
    data data;
    int peer, tag, mode;
    packing state;
} request;

extern request *shim_spare_requests;
request *shim_allocate_request(void);
/* messages.c */
int shim_start(size_t count, ompi_request_t **requests);

HOT void *lock(void) { return OPAL_UNLIKELY(opal_using_threads()) ? core_lock() : NULL; }

HOT void unlock(void *held) {
    if (OPAL_UNLIKELY(opal_using_threads())) core_unlock(held);
}

/* A communicator's requests hold one reference to it together, and are counted in the PML's field. */
HOT uintptr_t count_users(ompi_communicator_t *comm, int change) {
    uintptr_t users = (uintptr_t)comm->c_pml_comm + change;
    comm->c_pml_comm = (void *)users;
    return users;
}

/* A request that is not persistent is held for the core from the start, which must then complete it. */
HOT request *new_request(ompi_communicator_t *comm, bool persistent) {
    void *held = lock();
    request *r = shim_spare_requests;
    if (OPAL_LIKELY(r)) shim_spare_requests = r->next_spare;
    else r = shim_allocate_request();
    if (OPAL_LIKELY(r) && count_users(comm, 1) == 1) OBJ_RETAIN(comm);
    shim_live_requests += r != NULL;
    unlock(held);
    if (OPAL_UNLIKELY(!r)) return NULL;
    OMPI_REQUEST_INIT(&r->base, persistent);
    r->base.req_mpi_object.comm = comm;
    r->holders = persistent ? 1 : 2;
    if (!persistent) r->base.req_state = OMPI_REQUEST_ACTIVE;
    return r;
}

/* The same for a persistent one that is started. */
HOT void activate(request *r) {
    r->base.req_complete = REQUEST_PENDING;
    r->base.req_state = OMPI_REQUEST_ACTIVE;
    void *held = lock();
    r->holders++;
    unlock(held);
}

/* A call that returns one status leaves its MPI_ERROR alone. */
HOT int report(const core_status *from, ompi_status_public_t *to) {
    if (to != MPI_STATUS_IGNORE) {
        to->MPI_SOURCE = from->rank, to->MPI_TAG = from->tag;
        to->_ucount = from->length, to->_cancelled = from->code == CORE_CANCELLED;
    }
    return error_of(from->code);
}

#endif
