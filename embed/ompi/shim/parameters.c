/* Weftline's parameters as Open MPI's variables, which is the only way to hear from its files and tools.
 * All are strings here, because Open MPI would read "abc" as the number 0. */
#include "shim.h"

#include "opal/mca/base/mca_base_var.h"

#include <stdio.h>
#include <string.h>

typedef struct variable {
    struct variable *next;
    char *value;
    int index;
    char name[];
} variable;

static variable *variables;

/* Settings for Open MPI's own transports that bind ours too. */
static const char *const shared[][3] = {
    {"btl", "tcp", "if_include"},    {"btl", "tcp", "if_exclude"},    {"btl", "tcp", "port_min_v4"},
    {"btl", "tcp", "port_range_v4"}, {"btl", "openib", "if_include"}, {"btl", "openib", "if_exclude"},
};

static void declare(const char *name, const char *fallback, const char *help) {
    variable *v = variables;
    while (v && strcmp(v->name, name)) v = v->next;
    if (!v) {
        if (!(v = malloc(sizeof *v + strlen(name) + 1))) return;
        strcpy(v->name, name);
        v->next = variables, variables = v;
    }
    v->value = (char *)fallback; /* Open MPI replaces this with a copy */
    v->index = mca_base_component_var_register(&mca_pml_weftline_component.pmlm_version, name, help,
                                               MCA_BASE_VAR_TYPE_STRING, NULL, 0, 0, OPAL_INFO_LVL_3,
                                               MCA_BASE_VAR_SCOPE_READONLY, &v->value);
}

int shim_register_parameters(void) {
    core_list_parameters(declare);
    return OMPI_SUCCESS;
}

static void pass(int index, const char *name, bool ours) {
    const mca_base_var_t *described;
    const void *value;
    const char *file = NULL;
    mca_base_var_source_t source;
    char number[16];
    if (mca_base_var_get(index, &described) || mca_base_var_get_value(index, &value, &source, &file)) return;
    if (source == MCA_BASE_VAR_SOURCE_DEFAULT) return;
    const char *text = number;
    if (described->mbv_type == MCA_BASE_VAR_TYPE_STRING) text = *(char *const *)value;
    else snprintf(number, sizeof number, "%d", *(const int *)value);
    uint32_t from = !ours ? CORE_FROM_OTHER_TRANSPORT
                    : source == MCA_BASE_VAR_SOURCE_FILE ? CORE_FROM_FILE
                    : source == MCA_BASE_VAR_SOURCE_ENV ? CORE_FROM_ENVIRONMENT
                                                        : CORE_FROM_LAUNCHER;
    core_set(name, text ? text : "", from, file);
}

void shim_pass_parameters(void) {
    for (variable *v = variables; v; v = v->next) pass(v->index, v->name, true);
    (void)shared;
}
