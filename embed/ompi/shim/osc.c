/* The osc component's life, and that of its windows. */
#include "windows.h"

#include "opal/runtime/opal_progress.h"
#include "opal/util/info_subscriber.h"

/* Above Open MPI's own, of which the highest has 101. */
enum { PRIORITY = 150 };

volatile int32_t shim_windows;

static int shared_query(ompi_win_t *win, int rank, size_t *length, int *unit, void *base) {
    core_part part = {NULL, 0, 0};
    if (win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC) return MPI_ERR_RMA_FLAVOR;
    /* MPI_PROC_NULL stands for the first rank that has any memory. */
    int first = rank == MPI_PROC_NULL ? 0 : rank, last = rank == MPI_PROC_NULL ? ompi_group_size(win->w_group) - 1 : rank;
    for (int next = first; next <= last && !(part.base && part.length); next++) {
        window_code code = core_window_part(window_of(win), next, &part);
        if (code != WINDOW_OK) return window_error(code);
    }
    *length = part.base ? part.length : 0;
    *unit = part.unit;
    *(void **)base = *length ? part.base : NULL;
    return OMPI_SUCCESS;
}

static int attach(ompi_win_t *win, void *base, size_t length) { return window_error(core_window_attach(window_of(win), base, length)); }

static int detach(ompi_win_t *win, const void *base) { return window_error(core_window_detach(window_of(win), base)); }

static int free_window(ompi_win_t *win) {
    window_module *module = (window_module *)win->w_osc_module;
    window_code code = core_window_free(module->window);
    shim_finish_window_requests();
    ompi_comm_free(&module->comm);
    free(module);
    /* After an error the user keeps the handle. */
    if (code != WINDOW_OK) win->w_flags |= OMPI_WIN_FREED;
    OPAL_THREAD_ADD_FETCH32(&shim_windows, -1);
    return window_error(code);
}

static SERIES_INFO_TEXT *keep_hint(opal_infosubscriber_t *window, SERIES_INFO_TEXT *key, SERIES_INFO_TEXT *value) {
    (void)window, (void)key;
    return value;
}

/* MPI_Win_get_info shows only the hints that a component has subscribed to. */
static void keep_hints(ompi_win_t *win) {
    static char *const defaults[][2] = {
        {"no_locks", "false"},  {"accumulate_ordering", "rar,raw,war,waw"}, {"accumulate_ops", "same_op_no_op"},
        {"same_size", "false"}, {"same_disp_unit", "false"},                {"alloc_shared_noncontig", "false"},
    };
    for (size_t i = 0; i < sizeof defaults / sizeof *defaults; i++)
        opal_infosubscribe_subscribe(&win->super, defaults[i][0], defaults[i][1], keep_hint);
}

static uint32_t flavor_of(int flavor) {
    switch (flavor) {
    case MPI_WIN_FLAVOR_CREATE: return CORE_CREATE;
    case MPI_WIN_FLAVOR_ALLOCATE: return CORE_ALLOCATE;
    case MPI_WIN_FLAVOR_SHARED: return CORE_SHARED;
    default: return CORE_DYNAMIC;
    }
}

static int open_window(window_module *module, void **base, core_wanted wanted) {
    ompi_communicator_t *comm = module->comm;
    wanted.size = ompi_comm_size(comm);
    wanted.rank = ompi_comm_rank(comm);
    wanted.context = shim_context(comm);
    uint32_t *peers = malloc(wanted.size * sizeof *peers);
    if (!peers) return OMPI_ERR_OUT_OF_RESOURCE;
    for (uint32_t rank = 0; rank < wanted.size; rank++) peers[rank] = shim_peer(comm, rank);
    wanted.peers = peers;
    window_code code = core_window_new(&wanted, &module->window);
    free(peers);
    core_part own;
    bool is_allocated = wanted.flavor == CORE_ALLOCATE || wanted.flavor == CORE_SHARED;
    if (code == WINDOW_OK && is_allocated && core_window_part(module->window, wanted.rank, &own) == WINDOW_OK) *base = own.base;
    return window_error(code);
}

static int select_window(ompi_win_t *win, void **base, size_t length, int unit, ompi_communicator_t *comm,
                         struct opal_info_t *info, int flavor, int *model) {
    core_wanted wanted = {.flavor = flavor_of(flavor), .length = length, .unit = unit, .reduce = shim_reduce};
    int is_set;
    if (flavor == MPI_WIN_FLAVOR_CREATE) wanted.base = *base;
    if (flavor == MPI_WIN_FLAVOR_SHARED && info) opal_info_get_bool(info, "alloc_shared_noncontig", &wanted.is_apart, &is_set);
    window_module *module = calloc(1, sizeof *module);
    if (!module) return OMPI_ERR_OUT_OF_RESOURCE;
    /* A duplicate would run the user's attribute callbacks. */
    int error = ompi_comm_create(comm, comm->c_local_group, &module->comm);
    if (!error && (error = open_window(module, base, wanted))) ompi_comm_free(&module->comm);
    if (error) {
        free(module);
        return error;
    }
    module->base.osc_win_shared_query = shared_query;
    module->base.osc_win_attach = attach;
    module->base.osc_win_detach = detach;
    module->base.osc_free = free_window;
    shim_offer_access(&module->base);
    if (shim_has_devices) shim_offer_staged_access(&module->base);
    shim_offer_epochs(&module->base);
    win->w_osc_module = &module->base;
    *model = MPI_WIN_UNIFIED;
    keep_hints(win);
    /* A second registration changes nothing. */
    opal_progress_register(shim_finish_window_requests);
    OPAL_THREAD_ADD_FETCH32(&shim_windows, 1);
    return OMPI_SUCCESS;
}

/* Whether any member's part is on a GPU, or may come to be. Members on hosts without one have to take part. */
static bool involves_a_device(void **base, size_t length, ompi_communicator_t *comm, int flavor) {
    if (!SERIES_MAY_HAVE_DEVICES || (flavor != MPI_WIN_FLAVOR_CREATE && flavor != MPI_WIN_FLAVOR_DYNAMIC)) return false;
    int own = flavor == MPI_WIN_FLAVOR_DYNAMIC ? shim_has_devices : length && is_on_device((data){*base, length, MPI_BYTE});
    int any = own;
    comm->c_coll->coll_allreduce(&own, &any, 1, MPI_INT, MPI_MAX, comm, comm->c_coll->coll_allreduce_module);
    return any;
}

static int query(ompi_win_t *win, void **base, size_t length, int unit, ompi_communicator_t *comm, struct opal_info_t *info,
                 int flavor) {
    (void)win, (void)unit, (void)info;
    if (!core_is_open() || involves_a_device(base, length, comm, flavor)) return -1;
    /* Open MPI's own components give the error for a shared window across hosts. */
    return flavor == MPI_WIN_FLAVOR_SHARED && ompi_group_have_remote_peers(comm->c_local_group) ? -1 : PRIORITY;
}

static int init(bool progress_threads, bool mpi_threads) {
    (void)progress_threads, (void)mpi_threads;
    return OMPI_SUCCESS;
}

static int finalize(void) {
    opal_progress_unregister(shim_finish_window_requests);
    return OMPI_SUCCESS;
}

__attribute__((visibility("default"))) ompi_osc_base_component_t mca_osc_weftline_component = {
    .osc_version = {OMPI_OSC_BASE_VERSION_3_0_0, SHIM_COMPONENT(shim_check_series)},
    .osc_init = init,
    .osc_query = query,
    .osc_select = select_window,
    .osc_finalize = finalize,
};
