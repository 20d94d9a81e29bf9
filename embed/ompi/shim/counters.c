/* The worker's totals as performance variables of MPI_T, each named pml_weftline_NAME. */
#include "shim.h"

#include "opal/mca/base/mca_base_pvar.h"

/* In the order of core_counter. */
static const struct {
    const char *name;
    int class;
    const char *help;
} COUNTERS[] = {
    {"messages_sent", MCA_BASE_PVAR_CLASS_COUNTER, "The number of sends started, including those of collectives"},
    {"bytes_sent", MCA_BASE_PVAR_CLASS_AGGREGATE, "The bytes in all sends started"},
    {"messages_received", MCA_BASE_PVAR_CLASS_COUNTER, "The number of messages matched with a receive"},
    {"bytes_received", MCA_BASE_PVAR_CLASS_AGGREGATE, "The bytes in all matched messages"},
    {"unexpected", MCA_BASE_PVAR_CLASS_LEVEL, "The number of messages now in the unexpected queue"},
    {"unexpected_peak", MCA_BASE_PVAR_CLASS_LEVEL, "The largest number of messages in the unexpected queue so far"},
    {"waited_ns", MCA_BASE_PVAR_CLASS_TIMER, "The nanoseconds of waiting, beyond the first few microseconds of each wait"},
};

static int read_counter(const mca_base_pvar_t *variable, void *value, void *object) {
    (void)object;
    *(unsigned long long *)value = core_counter((uintptr_t)variable->ctx);
    return OMPI_SUCCESS;
}

void shim_register_counters(void) {
    for (uintptr_t i = 0; i < sizeof COUNTERS / sizeof *COUNTERS; i++)
        mca_base_component_pvar_register(&mca_pml_weftline_component.pmlm_version, COUNTERS[i].name, COUNTERS[i].help, OPAL_INFO_LVL_4,
                                         COUNTERS[i].class, MCA_BASE_VAR_TYPE_UNSIGNED_LONG_LONG, NULL, MPI_T_BIND_NO_OBJECT,
                                         MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS, read_counter, NULL, NULL, (void *)i);
}
