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

/* Peers are looked up on first use, so that start-up doesn't grow with the job. */
uint32_t shim_look_up(ompi_proc_t *proc) {
    unsigned char *address = NULL;
    size_t length = 0;
    int found, saved_errno = errno;
    OPAL_MODEX_RECV(found, &mca_pml_weftline_component.pmlm_version, &proc->super.proc_name, &address, &length);
    uint32_t peer = core_add_peer(address, found == OPAL_SUCCESS ? length : 0, proc->super.proc_name.vpid);
    free(address);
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
