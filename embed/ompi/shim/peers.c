/* Open MPI's processes as the core's peers. */
#include "shim.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

typedef struct {
    char text[32];
} job_name;

static job_name name_of(opal_jobid_t job) {
    job_name name;
    snprintf(name.text, sizeof name.text, "ompi-%u", (unsigned)job);
    return name;
}

/* Empty in a tool such as ompi_info, which is in no job. */
const char *shim_job_name(void) {
    static job_name name;
    if (SERIES_IN_JOB) name = name_of(OMPI_PROC_MY_NAME->jobid);
    return name.text;
}

static bool is_of_another_job(ompi_proc_t *proc) { return proc->super.proc_name.jobid != OMPI_PROC_MY_NAME->jobid; }

static shim_bytes first_address(ompi_proc_t *proc) {
    shim_bytes address = {NULL, 0};
    int found;
    OPAL_MODEX_RECV(found, &mca_pml_weftline_component.pmlm_version, &proc->super.proc_name, &address.bytes, &address.length);
    if (found != OPAL_SUCCESS) address.length = 0;
    return address;
}

/* Both sides hear of each other in the same collective call, so neither waits long for the other's second address. */
static int welcome(ompi_proc_t **procs, size_t count) {
    bool went_well = true;
    for (size_t i = 0; i < count && went_well; i++) {
        if (!is_of_another_job(procs[i])) continue;
        if (!core_has_closed_network()) break;
        shim_bytes address = first_address(procs[i]);
        went_well = core_welcome(address.bytes, address.length, shim_publish);
        free(address.bytes);
    }
    return went_well ? OMPI_SUCCESS : OMPI_ERR_UNREACH;
}

/* After a spawn or a connect, Open MPI 5 passes an empty list, so every process that it knows is looked at. */
int shim_welcome(ompi_proc_t **procs, size_t count) {
    if (count || !core_has_closed_network()) return welcome(procs, count);
    ompi_proc_t **known = ompi_proc_all(&count);
    if (!known) return OMPI_ERR_OUT_OF_RESOURCE;
    int error = welcome(known, count);
    for (size_t i = 0; i < count; i++) OBJ_RELEASE(known[i]);
    free(known);
    return error;
}

static shim_bytes latest_address(ompi_proc_t *proc) {
    shim_bytes first = first_address(proc);
    char name[64];
    if (!is_of_another_job(proc) || !core_second_address(first.bytes, first.length, name)) return first;
    shim_bytes second = shim_fetch_published(name);
    if (!second.bytes) return first;
    free(first.bytes);
    return second;
}

/* Peers are looked up on first use, so that start-up doesn't grow with the job. */
uint32_t shim_look_up(ompi_proc_t *proc) {
    int saved_errno = errno;
    shim_bytes address = latest_address(proc);
    uint32_t peer = core_add_peer(address.bytes, address.length, proc->super.proc_name.vpid);
    free(address.bytes);
    proc->proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML] = (void *)(uintptr_t)(uint32_t)(peer + 1);
    errno = saved_errno;
    return peer;
}

/* A receive or a probe holds its communicator, so that exists whenever the core asks. */
static ompi_group_t *senders_on(uint32_t context) { return ompi_comm_lookup(context)->c_remote_group; }

bool shim_is_sender(uint32_t context, const char *job, uint32_t rank) {
    ompi_group_t *group = senders_on(context);
    for (int i = 0; i < ompi_group_size(group); i++) {
        opal_process_name_t member = ompi_group_get_proc_name(group, i);
        if (member.vpid == rank && !strcmp(name_of(member.jobid).text, job)) return true;
    }
    return false;
}

bool shim_sender(uint32_t context, uint32_t index, uint32_t *peer) {
    ompi_communicator_t *comm = ompi_comm_lookup(context);
    uint32_t size = ompi_group_size(comm->c_remote_group);
    /* Another thread of this process may be about to send. */
    if (opal_using_threads() && !OMPI_COMM_IS_INTER(comm)) return *peer = CORE_ANY_PEER, true;
    if (index >= size) return false;
    /* Each rank begins with its neighbour, so that they do not all connect to one. */
    *peer = shim_peer(comm, (comm->c_my_rank + index) % size);
    return true;
}
