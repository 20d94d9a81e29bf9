/* The pml component's life. */
#include "shim.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/pml/base/pml_base_bsend.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void explain(void) {
    size_t count;
    ompi_proc_t **world = ompi_proc_world(&count);
    uint32_t *peers = world ? malloc(count * sizeof *peers) : NULL;
    for (size_t i = 0; peers && i < count; i++) peers[i] = shim_look_up(world[i]);
    if (peers) core_explain(peers, count);
    free(peers), free(world);
}

static uint32_t look_up_rank(uint32_t rank) {
    opal_process_name_t name = {.jobid = OMPI_PROC_MY_NAME->jobid, .vpid = rank};
    ompi_proc_t *proc = (ompi_proc_t *)ompi_proc_for_name(name);
    return proc ? shim_look_up(proc) : CORE_ANY_PEER;
}

static void meet_first_peers(void) {
    uint32_t rank;
    for (size_t index = 0; core_rank_to_link(index, &rank); index++) look_up_rank(rank);
    if (core_has_hooks()) core_meet_rank_0(look_up_rank(0));
}

/* A program that uses sessions may start and end the component many times. */
static bool has_begun;

/* The first call comes once the job's addresses can be fetched. */
static int add_procs(ompi_proc_t **procs, size_t count) {
    int error = mca_pml_base_pml_check_selected("weftline", procs, count);
    if (error) return error;
    if (!has_begun) meet_first_peers();
    if (!has_begun && core_explains()) explain();
    has_begun = true;
    return shim_welcome(procs, count);
}

static int del_procs(ompi_proc_t **procs, size_t count) {
    for (size_t i = 0; i < count; i++) shim_forget_peer(procs[i]);
    return OMPI_SUCCESS;
}

static int enable(bool on) {
    if (on) shim_wrap_waits();
    return OMPI_SUCCESS;
}

static int dump(ompi_communicator_t *comm, int verbose) {
    (void)comm, (void)verbose;
    return OMPI_ERR_NOT_SUPPORTED;
}

static mca_pml_base_module_t module = {
    .pml_add_procs = add_procs,
    .pml_del_procs = del_procs,
    .pml_enable = enable,
    .pml_progress = shim_progress,
    .pml_add_comm = shim_add_communicator,
    .pml_del_comm = shim_remove_communicator,
    .pml_dump = dump,
};

/* A launcher that tolerates faults would take ranks that merely exit for one, and could wait for ever. */
static void refuse_ulfm(uint32_t rank) {
    if (rank) sleep(30);
    fputs("weftline: this job asks for ULFM, but Weftline cannot revoke or shrink a communicator\n"
          "  leave out --with-ft, or run it with --mca pml ob1\n", stderr);
    SERIES_ABORT();
}

static mca_pml_base_module_t *init(int *priority, bool progress_threads, bool mpi_threads) {
    core_job job = {
        .name = shim_job_name(),
        .rank = OMPI_PROC_MY_NAME->vpid,
        .size = ompi_process_info.num_procs,
        .one_host = (uint32_t)ompi_process_info.num_local_peers + 1 == ompi_process_info.num_procs,
        .threaded = progress_threads || mpi_threads || opal_using_threads(),
        .complete = shim_complete,
        .progress = shim_run_progress,
        .has_windows = shim_has_other_windows,
        .sender = shim_sender,
        .is_sender = shim_is_sender,
    };
    const unsigned char *address;
    size_t length;
    int sent;
    if (SERIES_HAS_ULFM) refuse_ulfm(job.rank);
    shim_pass_parameters();
    if (!core_open(&job, &address, &length)) return NULL;
    OPAL_MODEX_SEND(sent, SERIES_EVERYWHERE, &mca_pml_weftline_component.pmlm_version, address, length);
    if (sent != OPAL_SUCCESS || !shim_open_peers() || SERIES_BSEND_INIT(mpi_threads) != OMPI_SUCCESS) {
        core_close();
        return NULL;
    }
    shim_has_devices = shim_finds_devices();
    shim_offer_messages(&module);
    module.pml_max_contextid = module.pml_max_tag = INT_MAX;
    core_bound(&module.pml_max_contextid, &module.pml_max_tag);
    shim_divide_contexts(&module);
    has_begun = false;
    *priority = 100;
    return &module;
}

static int finalize(void) {
    shim_unwrap_waits();
    core_close();
    shim_free_requests();
    shim_close_peers();
    return SERIES_BSEND_FINI();
}

/* False under the other series, whose name is then in `version`. */
static bool is_own_series(char version[static MPI_MAX_LIBRARY_VERSION_STRING]) {
    static const char prefix[] = "Open MPI v";
    int length;
    PMPI_Get_library_version(version, &length);
    return strncmp(version, prefix, strlen(prefix)) || atoi(version + strlen(prefix)) == OMPI_MAJOR_VERSION;
}

int shim_check_series(void) { return is_own_series((char[MPI_MAX_LIBRARY_VERSION_STRING]){0}) ? OMPI_SUCCESS : OMPI_ERR_NOT_AVAILABLE; }

/* Of the components, only this one says why it is refused. */
static int register_component(void) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    if (is_own_series(version)) {
        shim_register_counters();
        return shim_register_parameters();
    }
    fprintf(stderr, "weftline: this plug-in was built for Open MPI %d, not for %.*s\n  build one with `cargo xtask install --mpicc PATH`\n",
            OMPI_MAJOR_VERSION, (int)strcspn(version, ","), version);
    return OMPI_ERR_NOT_AVAILABLE;
}

__attribute__((visibility("default"))) mca_pml_base_component_t mca_pml_weftline_component = {
    .pmlm_version = {SERIES_PML_VERSION, SHIM_COMPONENT(register_component)},
    .pmlm_init = init,
    .pmlm_finalize = finalize,
};
