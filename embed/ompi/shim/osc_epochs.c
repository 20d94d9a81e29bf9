/* Synchronisation on windows. Only a lock uses its assertion: the other calls are right without theirs. */
#include "windows.h"

static int fence(int assertion, ompi_win_t *win) {
    (void)assertion;
    return window_error(core_fence(window_of(win)));
}

static int open_epoch(window_code (*open)(core_window *, const int *, size_t), ompi_group_t *group, ompi_win_t *win) {
    int count = ompi_group_size(group), *own = malloc((2 * (size_t)count + 1) * sizeof *own);
    if (!own) return OMPI_ERR_OUT_OF_RESOURCE;
    int *in_window = own + count;
    for (int i = 0; i < count; i++) own[i] = i;
    int error = ompi_group_translate_ranks(group, count, own, win->w_group, in_window);
    if (!error) error = window_error(open(window_of(win), in_window, count));
    free(own);
    return error;
}

static int post(ompi_group_t *group, int assertion, ompi_win_t *win) {
    (void)assertion;
    return open_epoch(core_post, group, win);
}

static int start(ompi_group_t *group, int assertion, ompi_win_t *win) {
    (void)assertion;
    return open_epoch(core_start, group, win);
}

static int complete(ompi_win_t *win) { return window_error(core_complete(window_of(win))); }

static int wait_for_origins(ompi_win_t *win) { return window_error(core_wait_for_origins(window_of(win))); }

static int test(ompi_win_t *win, int *flag) {
    bool is_over = false;
    window_code code = core_test_origins(window_of(win), &is_over);
    *flag = is_over;
    return window_error(code);
}

static int lock(int type, int rank, int assertion, ompi_win_t *win) {
    return window_error(core_lock_rank(window_of(win), rank, type == MPI_LOCK_EXCLUSIVE, !(assertion & MPI_MODE_NOCHECK)));
}

static int unlock(int rank, ompi_win_t *win) { return window_error(core_unlock_rank(window_of(win), rank)); }

static int lock_all(int assertion, ompi_win_t *win) {
    return window_error(core_lock_all(window_of(win), !(assertion & MPI_MODE_NOCHECK)));
}

static int unlock_all(ompi_win_t *win) { return window_error(core_unlock_all(window_of(win))); }

static int sync_window(ompi_win_t *win) {
    core_sync(window_of(win));
    return OMPI_SUCCESS;
}

static int flush(int rank, ompi_win_t *win) {
    return rank == MPI_PROC_NULL ? OMPI_SUCCESS : window_error(core_flush(window_of(win), rank));
}

static int flush_all(ompi_win_t *win) { return window_error(core_flush_all(window_of(win))); }

static int flush_local(int rank, ompi_win_t *win) {
    return rank == MPI_PROC_NULL ? OMPI_SUCCESS : window_error(core_flush_local(window_of(win), rank));
}

static int flush_local_all(ompi_win_t *win) { return window_error(core_flush_local_all(window_of(win))); }

void shim_offer_epochs(ompi_osc_base_module_t *module) {
    module->osc_fence = fence;
    module->osc_post = post;
    module->osc_start = start;
    module->osc_complete = complete;
    module->osc_wait = wait_for_origins;
    module->osc_test = test;
    module->osc_lock = lock;
    module->osc_unlock = unlock;
    module->osc_lock_all = lock_all;
    module->osc_unlock_all = unlock_all;
    module->osc_sync = sync_window;
    module->osc_flush = flush;
    module->osc_flush_all = flush_all;
    module->osc_flush_local = flush_local;
    module->osc_flush_local_all = flush_local_all;
}
