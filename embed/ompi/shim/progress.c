/* Sharing Open MPI's progress loop with its other components. */
#include "shim.h"

#include "ompi/runtime/mpiruntime.h"
#include "ompi/win/win.h"
#include "opal/runtime/opal_progress.h"

#include <stdatomic.h>

/* Another component's window may run the loop in each of its calls. Unless a request or a window of ours needs it, only
 * one turn in this many then polls. */
enum { IDLE_TURNS = 16 };

/* Threads that race on it only shift a poll. */
static atomic_uint turns_to_skip;

static void skip(unsigned turns) { atomic_store_explicit(&turns_to_skip, turns, memory_order_relaxed); }

/* MPI_WIN_NULL is always in the table. */
bool shim_has_other_windows(void) { return ompi_mpi_windows.size - ompi_mpi_windows.number_free > 1 + shim_windows; }

int shim_progress(void) {
    unsigned turns = atomic_load_explicit(&turns_to_skip, memory_order_relaxed);
    if (turns) {
        skip(turns - 1);
        if (turns == 1 || !shim_live_requests) return 0;
    }
    if (OPAL_UNLIKELY(ompi_mpi_state >= OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT)) core_note_finalizing();
    int happened = core_progress();
    if (OPAL_UNLIKELY(!happened && !shim_live_requests && !shim_windows && shim_has_other_windows())) skip(IDLE_TURNS - 1);
    return happened;
}

void shim_run_progress(bool with_ours) {
    skip(!with_ours);
    opal_progress();
}
