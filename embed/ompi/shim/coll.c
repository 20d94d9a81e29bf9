/* The coll component's life, and that of its modules. */
#include "collectives.h"

#include <string.h>

/* Above `han`, which has 35, and below `self` and `cuda`. */
enum { PRIORITY = 45 };
/* Open MPI's own fixed tags begin at -7. */
enum { BLOCKING_TAG = -3, NONBLOCKING_TAG = -4 };

static void construct(coll_module *module) { memset(module->room, 0, sizeof *module - offsetof(coll_module, room)); }

static void destruct(coll_module *module) {
    core_communicator_free(module->blocking.core);
    core_communicator_free(module->nonblocking.core);
}

static OBJ_CLASS_INSTANCE(coll_module, mca_coll_base_module_t, construct, destruct);

int shim_open_lane(coll_module *module, lane *which, ompi_communicator_t *comm) {
    int size = ompi_comm_size(comm), found = 0;
    uint32_t *peers = malloc(size * sizeof *peers);
    if (!peers) return OMPI_ERR_OUT_OF_RESOURCE;
    while (found < size && (peers[found] = shim_peer(comm, found)) != CORE_ANY_PEER) found++;
    int tag = which == &module->blocking ? BLOCKING_TAG : NONBLOCKING_TAG;
    if (found == size) which->core = core_communicator_new(peers, size, ompi_comm_rank(comm), shim_context(comm), tag);
    free(peers);
    return which->core ? OMPI_SUCCESS : OMPI_ERR_UNREACH;
}

static int enable(mca_coll_base_module_t *module, ompi_communicator_t *comm) {
    (void)module, (void)comm;
    return OMPI_SUCCESS;
}

static mca_coll_base_module_t *query(ompi_communicator_t *comm, int *priority) {
    if (!core_is_open() || OMPI_COMM_IS_INTER(comm) || ompi_comm_size(comm) == 1) return NULL;
    coll_module *module = OBJ_NEW(coll_module);
    if (!module) return NULL;
    module->base.coll_module_enable = enable;
    shim_offer_collectives(&module->base);
    *priority = PRIORITY;
    return &module->base;
}

static int init(bool progress_threads, bool mpi_threads) {
    (void)progress_threads, (void)mpi_threads;
    return OMPI_SUCCESS;
}

static int close_component(void) {
    shim_stop_jobs();
    return OMPI_SUCCESS;
}

__attribute__((visibility("default"))) SERIES_COLL_COMPONENT mca_coll_weftline_component = {
    .collm_version = {SERIES_COLL_VERSION, SHIM_COMPONENT(shim_check_series), .mca_close_component = close_component},
    .collm_init_query = init,
    .collm_comm_query = query,
};
