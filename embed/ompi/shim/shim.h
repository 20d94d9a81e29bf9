/* What the shim's files share. */
#ifndef WEFTLINE_OMPI_SHIM_H
#define WEFTLINE_OMPI_SHIM_H

#include "ompi_config.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/proc/proc.h"
#include "opal/datatype/opal_convertor.h"

#include "core.h"
#include "series.h"

/* A process has a slot for the pml only where Open MPI was configured with UCX. */
#pragma GCC poison proc_endpoints

#define HOT static inline __attribute__((always_inline))

typedef struct {
    unsigned char *bytes;
    size_t length;
} shim_bytes;

HOT int error_of(uint32_t code) {
    return OPAL_LIKELY(code == CORE_OK) ? MPI_SUCCESS : code == CORE_TRUNCATED ? MPI_ERR_TRUNCATE : code == CORE_FAILED ? MPI_ERR_OTHER : MPI_SUCCESS;
}

/* component.c */
extern mca_pml_base_component_t mca_pml_weftline_component;
/* Fails under the other series of Open MPI. Nothing of its internals may be touched before that is known. */
int shim_check_series(void);
/* What each of the components says of itself. `first_call` is Open MPI's first call to it. */
#define SHIM_COMPONENT(first_call)                                                                                      \
    .mca_component_name = "weftline", MCA_BASE_MAKE_VERSION(component, WEFTLINE_MAJOR, WEFTLINE_MINOR, WEFTLINE_PATCH), \
    .mca_register_component_params = first_call

/* contexts.c */
extern struct shim_serial_contexts {
    uint32_t first, count;
} shim_serial_contexts;
void shim_divide_contexts(mca_pml_base_module_t *module);
ompi_communicator_t *shim_communicator(uint32_t context);
int shim_add_communicator(ompi_communicator_t *comm);
int shim_remove_communicator(ompi_communicator_t *comm);

HOT uint32_t shim_context(ompi_communicator_t *comm) {
    if (OPAL_LIKELY(SERIES_HAS_INDEX(comm))) return SERIES_INDEX(comm);
    return shim_serial_contexts.first + SERIES_SERIAL(comm) % shim_serial_contexts.count;
}

/* counters.c */
void shim_register_counters(void);

/* devices.c */
/* Whether Open MPI has found a GPU, and what that call gave at the start. */
bool shim_finds_devices(void);
extern bool shim_has_devices;
bool shim_is_device_address(const void *address);

/* osc.c */
/* The windows that are Weftline's. */
extern volatile int32_t shim_windows;

/* names.c */
void shim_publish(const char *name, const unsigned char *bytes, size_t length);
/* Waits for a name to be published. The bytes are the caller's to free, and null if it never is. */
shim_bytes shim_fetch_published(const char *name);

/* peers.c */
/* The peer of each rank of this job, plus 1. With 0 it has not been looked up. */
extern struct shim_ranks {
    opal_jobid_t job;
    uint32_t *peers;
} shim_ranks;
bool shim_open_peers(void);
void shim_close_peers(void);
void shim_forget_peer(ompi_proc_t *proc);
int shim_welcome(ompi_proc_t **procs, size_t count);
const char *shim_job_name(void);
uint32_t shim_look_up(ompi_proc_t *proc);
bool shim_sender(uint32_t context, uint32_t index, uint32_t *peer);
bool shim_is_sender(uint32_t context, const char *job, uint32_t rank);

HOT uint32_t shim_peer(ompi_communicator_t *comm, int rank) {
    ompi_proc_t *proc = ompi_comm_peer_lookup(comm, rank);
    opal_process_name_t name = proc->super.proc_name;
    uint32_t known = OPAL_LIKELY(name.jobid == shim_ranks.job) ? shim_ranks.peers[name.vpid] : 0;
    return OPAL_LIKELY(known) ? known - 1 : shim_look_up(proc);
}

/* parameters.c */
int shim_register_parameters(void);
void shim_pass_parameters(void);

/* messages.c */
void shim_offer_messages(mca_pml_base_module_t *module);

/* progress.c */
int shim_progress(void);
void shim_run_progress(bool with_ours);
bool shim_has_other_windows(void);

/* Open MPI's blocking collectives have the few negative tags above this one. */
HOT void shim_note_tag(int tag) {
    if (OPAL_UNLIKELY(tag <= MCA_COLL_BASE_TAG_NONBLOCKING_BASE)) core_note_foreign_work();
}

/* requests.c */
/* Those that the user or the core holds. */
extern size_t shim_live_requests;
void shim_complete(core_room *room, const core_status *status);
/* Frees the leading requests that are ours and have simply succeeded, and counts them. `statuses` may be null. */
size_t shim_collect(size_t count, ompi_request_t **requests, ompi_status_public_t *statuses);
/* The room in a pending request, or null if that is not ours. */
core_room *shim_room(ompi_request_t *request);
void shim_free_requests(void);
/* Counts the requests that have failed, so that a wait knows when to look for one. */
extern volatile int32_t shim_failures;

/* wait.c */
void shim_wrap_waits(void);
void shim_unwrap_waits(void);

#endif
