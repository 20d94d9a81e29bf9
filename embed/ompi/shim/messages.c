/* Open MPI's sends, receives and probes, in the core's terms. */
#include "requests.h"

#include "ompi/mca/pml/base/pml_base_bsend.h"
#include "ompi/message/message.h"

_Static_assert(MPI_ANY_TAG == CORE_ANY_TAG, "tags pass through unchanged");
_Static_assert(sizeof(void *) == sizeof(uint64_t), "a claimed message's number is kept as a pointer");

enum { RECEIVE = MCA_PML_BASE_SEND_SIZE };

/* ---- translation ---- */

/* Another thread may free a communicator during a blocking call, and its context must not be reused yet. */
HOT void hold(ompi_communicator_t *comm) {
    if (OPAL_UNLIKELY(opal_using_threads())) OBJ_RETAIN(comm);
}

HOT void unhold(ompi_communicator_t *comm) {
    if (OPAL_UNLIKELY(opal_using_threads())) OBJ_RELEASE(comm);
}

/* False if the rank has no address. */
HOT bool find_route(core_route *route, ompi_communicator_t *comm, int rank, int tag) {
    *route = (core_route){rank == MPI_ANY_SOURCE ? CORE_ANY_PEER : shim_peer(comm, rank), shim_context(comm), tag, comm->c_my_rank};
    return rank == MPI_ANY_SOURCE || route->peer != CORE_ANY_PEER;
}

HOT core_buffer buffer_for(request *r, data d, bool sending) {
    core_buffer buffer = buffer_of(d, sending, &r->state);
    if (OPAL_UNLIKELY(buffer.mover)) r->packed = true;
    return buffer;
}

/* ---- sending ---- */

HOT bool try_send(const core_route *to, data d, int mode) {
    return mode != MCA_PML_BASE_SEND_SYNCHRONOUS && mode != MCA_PML_BASE_SEND_BUFFERED && is_direct(d) &&
           core_try_send(to->peer, to->context, to->tag, to->rank, start_of(d), length_of(d));
}

HOT uint32_t mode_of(int mode) { return mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? CORE_SYNCHRONOUS : CORE_STANDARD; }

static void start_send(request *r, const core_route *to, data d, int mode) {
    core_status status;
    core_buffer buffer = buffer_for(r, d, true);
    if (core_send(to, &buffer, mode_of(mode), &r->room, &status) != CORE_PENDING) shim_complete(&r->room, &status);
}

/* Sends a copy from the attached buffer, through a request that nobody waits for. */
static int send_buffered(const core_route *to, data d, ompi_communicator_t *comm) {
    size_t length = length_of(d);
    unsigned char *copy = NULL;
    if (length && !(mca_pml_bsend_addr && (copy = mca_pml_base_bsend_request_alloc_buf(length)))) return OMPI_ERR_BUFFER;
    packing state;
    core_buffer buffer = shim_begin_packing(d, true, &state);
    request *r = !length || buffer.mover(buffer.base, 0, copy, length) == length ? new_request(comm, false) : NULL;
    shim_end_packing(&state);
    if (!r) {
        if (copy) mca_pml_base_bsend_request_free(copy);
        return OMPI_ERR_OUT_OF_RESOURCE;
    }
    r->copy = copy;
    start_send(r, to, (data){copy, length, MPI_BYTE}, MCA_PML_BASE_SEND_STANDARD);
    ompi_request_t *unwanted = &r->base;
    return ompi_request_free(&unwanted);
}

static __attribute__((noinline)) int send_slowly(const core_route *to, data d, int mode, ompi_communicator_t *comm) {
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return send_buffered(to, d, comm);
    packing state;
    core_status status;
    core_buffer buffer = buffer_of(d, true, &state);
    hold(comm);
    core_send(to, &buffer, mode_of(mode), NULL, &status);
    unhold(comm);
    if (buffer.mover) shim_end_packing(&state);
    return error_of(status.code);
}

static int send_now(const void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                    mca_pml_base_send_mode_t mode, ompi_communicator_t *comm) {
    data d = {address, count, type};
    core_route to;
    if (!find_route(&to, comm, rank, tag)) return OMPI_ERR_UNREACH;
    return try_send(&to, d, mode) ? OMPI_SUCCESS : send_slowly(&to, d, mode, comm);
}

static int isend(const void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                 mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **out) {
    data d = {address, count, type};
    core_route to;
    if (!find_route(&to, comm, rank, tag)) return OMPI_ERR_UNREACH;
    shim_note_tag(tag);
    *out = &ompi_request_empty;
    if (try_send(&to, d, mode)) return OMPI_SUCCESS;
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return send_buffered(&to, d, comm);
    request *r = new_request(comm, false);
    if (!r) return OMPI_ERR_OUT_OF_RESOURCE;
    *out = &r->base;
    start_send(r, &to, d, mode);
    return OMPI_SUCCESS;
}

/* ---- receiving ---- */

static __attribute__((noinline)) void receive_slowly(request *r, core_route from, data d) {
    core_status status;
    core_buffer buffer = buffer_for(r, d, false);
    if (core_receive(&from, &buffer, &r->room, &status) != CORE_PENDING) shim_complete(&r->room, &status);
}

HOT void start_receive(request *r, const core_route *from, data d) {
    if (from->peer == CORE_ANY_PEER || from->tag == CORE_ANY_TAG || !is_direct(d) ||
        !core_try_receive(from->peer, from->context, from->tag, start_of(d), length_of(d), &r->room))
        receive_slowly(r, *from, d);
}

static int receive_now(void *address, size_t count, ompi_datatype_t *type, int rank, int tag, ompi_communicator_t *comm,
                       ompi_status_public_t *out) {
    core_route from;
    if (!find_route(&from, comm, rank, tag)) return OMPI_ERR_UNREACH;
    packing state;
    core_status status;
    core_buffer buffer = buffer_of((data){address, count, type}, false, &state);
    hold(comm);
    core_receive(&from, &buffer, NULL, &status);
    unhold(comm);
    if (OPAL_UNLIKELY(buffer.mover)) shim_end_packing(&state);
    return report(&status, out);
}

static int irecv(void *address, size_t count, ompi_datatype_t *type, int rank, int tag, ompi_communicator_t *comm,
                 ompi_request_t **out) {
    core_route from;
    if (!find_route(&from, comm, rank, tag)) return OMPI_ERR_UNREACH;
    request *r = new_request(comm, false);
    if (!r) return OMPI_ERR_OUT_OF_RESOURCE;
    *out = &r->base;
    start_receive(r, &from, (data){address, count, type});
    return OMPI_SUCCESS;
}

static int imrecv(void *address, size_t count, ompi_datatype_t *type, ompi_message_t **message, ompi_request_t **out) {
    request *r = new_request((*message)->comm, false);
    if (!r) return OMPI_ERR_OUT_OF_RESOURCE;
    uint64_t claimed = (uintptr_t)(*message)->req_ptr;
    OBJ_RELEASE((*message)->comm);
    ompi_message_return(*message);
    *message = MPI_MESSAGE_NULL, *out = &r->base;
    core_status status;
    core_buffer buffer = buffer_for(r, (data){address, count, type}, false);
    if (core_receive_claimed(claimed, &buffer, &r->room, &status) != CORE_PENDING) shim_complete(&r->room, &status);
    return OMPI_SUCCESS;
}

static int mrecv(void *address, size_t count, ompi_datatype_t *type, ompi_message_t **message, ompi_status_public_t *out) {
    ompi_request_t *r;
    int error = imrecv(address, count, type, message, &r);
    if (!error && (error = ompi_request_wait(&r, out))) ompi_request_free(&r); /* a failed wait leaves it */
    return error;
}

static int look(int rank, int tag, ompi_communicator_t *comm, int *found, ompi_message_t **message, ompi_status_public_t *out) {
    core_route from;
    core_status status;
    uint64_t claimed;
    if (!find_route(&from, comm, rank, tag)) return OMPI_ERR_UNREACH;
    /* Allocated first, since a claimed message cannot be put back. */
    if (message && !(*message = ompi_message_alloc())) return OMPI_ERR_OUT_OF_RESOURCE;
    hold(comm);
    uint32_t code = core_probe(&from, !found, message ? &claimed : NULL, &status);
    if (found) *found = code == CORE_OK;
    if (message && code == CORE_OK) {
        OBJ_RETAIN(comm);
        (*message)->comm = comm, (*message)->req_ptr = (void *)(uintptr_t)claimed;
        (*message)->peer = status.rank, (*message)->count = status.length;
    } else if (message) {
        ompi_message_return(*message);
        *message = MPI_MESSAGE_NULL;
    }
    unhold(comm);
    return code == CORE_PENDING ? OMPI_SUCCESS : report(&status, out);
}

static int iprobe(int rank, int tag, ompi_communicator_t *comm, int *found, ompi_status_public_t *out) {
    return look(rank, tag, comm, found, NULL, out);
}

static int probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *out) {
    return look(rank, tag, comm, NULL, NULL, out);
}

static int mprobe(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message, ompi_status_public_t *out) {
    return look(rank, tag, comm, NULL, message, out);
}

/* ---- persistent requests ---- */

static int prepare(data d, int rank, int tag, int mode, ompi_communicator_t *comm, ompi_request_t **out) {
    request *r = new_request(comm, true);
    if (!r) return OMPI_ERR_OUT_OF_RESOURCE;
    OMPI_DATATYPE_RETAIN(d.type);
    r->data = d, r->peer = rank, r->tag = tag, r->mode = mode;
    r->base.req_status = ompi_status_empty;
    *out = &r->base;
    return OMPI_SUCCESS;
}

static int isend_init(const void *address, size_t count, ompi_datatype_t *type, int rank, int tag,
                      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **out) {
    return prepare((data){address, count, type}, rank, tag, mode, comm, out);
}

static int irecv_init(void *address, size_t count, ompi_datatype_t *type, int rank, int tag, ompi_communicator_t *comm,
                      ompi_request_t **out) {
    return prepare((data){address, count, type}, rank, tag, RECEIVE, comm, out);
}

int shim_start(size_t count, ompi_request_t **requests) {
    for (size_t i = 0; i < count; i++) {
        request *r = (request *)requests[i];
        if (!r || r->base.req_type != OMPI_REQUEST_PML) continue;
        core_route route;
        ompi_communicator_t *comm = r->base.req_mpi_object.comm;
        if (!find_route(&route, comm, r->peer, r->tag)) return OMPI_ERR_UNREACH;
        if (r->mode == RECEIVE) {
            activate(r);
            start_receive(r, &route, r->data);
        } else if (r->mode != MCA_PML_BASE_SEND_BUFFERED) {
            activate(r);
            start_send(r, &route, r->data, r->mode);
        } else {
            int error = send_buffered(&route, r->data, comm);
            if (error) return error;
            r->base.req_state = OMPI_REQUEST_ACTIVE; /* and still complete */
        }
    }
    return OMPI_SUCCESS;
}

void shim_offer_messages(mca_pml_base_module_t *module) {
    module->pml_send = send_now, module->pml_isend = isend, module->pml_isend_init = isend_init;
    module->pml_recv = receive_now, module->pml_irecv = irecv, module->pml_irecv_init = irecv_init;
    module->pml_probe = probe, module->pml_iprobe = iprobe, module->pml_mprobe = mprobe, module->pml_improbe = look;
    module->pml_mrecv = mrecv, module->pml_imrecv = imrecv, module->pml_start = shim_start;
}
