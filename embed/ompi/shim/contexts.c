/* Open MPI's communicators as the core's contexts.
 *
 * Most have an index on which their members have agreed, and that is their context. One that is made from a group, as in
 * MPI sessions, has only a serial number from the launcher. The highest eighth of the contexts stands for those. */
#include "shim.h"

#include <stdio.h>

struct shim_serial_contexts shim_serial_contexts;

void shim_divide_contexts(mca_pml_base_module_t *module) {
    uint32_t count = SERIES_SESSIONS_FLAG ? module->pml_max_contextid / 8 : 0;
    shim_serial_contexts = (struct shim_serial_contexts){module->pml_max_contextid - count, count};
    module->pml_max_contextid -= count;
    module->pml_flags |= SERIES_SESSIONS_FLAG;
}

static ompi_communicator_t *find(uint32_t context, ompi_communicator_t *other_than) {
    for (int index = 0; index < opal_pointer_array_get_size(&ompi_mpi_communicators); index++) {
        ompi_communicator_t *comm = ompi_comm_lookup(index);
        if (comm && OMPI_COMM_IS_PML_ADDED(comm) && comm != other_than && shim_context(comm) == context) return comm;
    }
    return NULL;
}

ompi_communicator_t *shim_communicator(uint32_t context) {
    return context < shim_serial_contexts.first ? ompi_comm_lookup(context) : find(context, NULL);
}

/* A message for a communicator that doesn't exist yet just waits, so there is nothing to set up. */
int shim_add_communicator(ompi_communicator_t *comm) {
    if (SERIES_HAS_INDEX(comm) || !find(shim_context(comm), comm)) return OMPI_SUCCESS;
    fprintf(stderr, "weftline: cannot create a communicator from a group: there are only %u context IDs for those, and an old communicator still holds the next one\n"
                    "  free old communicators sooner, or run with --mca pml_weftline_mtl ^ofi\n", shim_serial_contexts.count);
    return OMPI_ERR_OUT_OF_RESOURCE;
}

int shim_remove_communicator(ompi_communicator_t *comm) {
    core_forget_context(shim_context(comm));
    return OMPI_SUCCESS;
}
