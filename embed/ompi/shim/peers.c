/* Open MPI's processes as the core's peers. */
#include "shim.h"

#include "opal/class/opal_hash_table.h"

#include <errno.h>
#include <pthread.h>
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

/* ---- the tables ---- */

struct shim_ranks shim_ranks;
/* The same for the processes of other jobs, by name. */
static opal_hash_table_t others;
static pthread_mutex_t others_lock = PTHREAD_MUTEX_INITIALIZER;

bool shim_open_peers(void) {
    shim_ranks = (struct shim_ranks){OMPI_PROC_MY_NAME->jobid, calloc(ompi_process_info.num_procs, sizeof(uint32_t))};
    OBJ_CONSTRUCT(&others, opal_hash_table_t);
    return shim_ranks.peers && opal_hash_table_init(&others, 16) == OPAL_SUCCESS;
}

void shim_close_peers(void) {
    free(shim_ranks.peers);
    shim_ranks.peers = NULL;
    OBJ_DESTRUCT(&others);
}

static uint64_t key_of(ompi_proc_t *proc) { return (uint64_t)proc->super.proc_name.jobid << 32 | proc->super.proc_name.vpid; }

static uint32_t recall(ompi_proc_t *proc) {
    if (!is_of_another_job(proc)) return shim_ranks.peers[proc->super.proc_name.vpid] - 1;
    void *entry = NULL;
    pthread_mutex_lock(&others_lock);
    opal_hash_table_get_value_uint64(&others, key_of(proc), &entry);
    pthread_mutex_unlock(&others_lock);
    return (uint32_t)(uintptr_t)entry - 1;
}

static void remember(ompi_proc_t *proc, uint32_t peer) {
    if (!is_of_another_job(proc)) {
        shim_ranks.peers[proc->super.proc_name.vpid] = peer + 1;
        return;
    }
    pthread_mutex_lock(&others_lock);
    if (peer == CORE_ANY_PEER) opal_hash_table_remove_value_uint64(&others, key_of(proc));
    else opal_hash_table_set_value_uint64(&others, key_of(proc), (void *)(uintptr_t)(peer + 1));
    pthread_mutex_unlock(&others_lock);
}

void shim_forget_peer(ompi_proc_t *proc) { remember(proc, CORE_ANY_PEER); }

/* ---- addresses ---- */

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
        went_well = core_open_network_for(address.bytes, address.length, shim_publish);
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
    uint32_t peer = recall(proc);
    if (peer != CORE_ANY_PEER) return peer;
    int saved_errno = errno;
    shim_bytes address = latest_address(proc);
    peer = core_add_peer(address.bytes, address.length, proc->super.proc_name.vpid);
    free(address.bytes);
    remember(proc, peer);
    errno = saved_errno;
    return peer;
}

/* A receive or a probe holds its communicator, so that exists whenever the core asks. */
static ompi_group_t *senders_on(uint32_t context) { return shim_communicator(context)->c_remote_group; }

bool shim_is_sender(uint32_t context, const char *job, uint32_t rank) {
    ompi_group_t *group = senders_on(context);
    for (int i = 0; i < ompi_group_size(group); i++) {
        opal_process_name_t member = ompi_group_get_proc_name(group, i);
        if (member.vpid == rank && !strcmp(name_of(member.jobid).text, job)) return true;
    }
    return false;
}

bool shim_sender(uint32_t context, uint32_t index, uint32_t *peer) {
    ompi_communicator_t *comm = shim_communicator(context);
    uint32_t size = ompi_group_size(comm->c_remote_group);
    /* Another thread of this process may be about to send. */
    if (opal_using_threads() && !OMPI_COMM_IS_INTER(comm)) return *peer = CORE_ANY_PEER, true;
    if (index >= size) return false;
    /* Each rank begins with its neighbour, so that they do not all connect to one. */
    *peer = shim_peer(comm, (comm->c_my_rank + index) % size);
    return true;
}
