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

static void declare(const char *name, const char *fallback, const char *help) {
    variable *v = variables;
    while (v && strcmp(v->name, name)) v = v->next;
    const mca_base_var_t *registered;
    if (v && !mca_base_var_get(v->index, &registered)) return;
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
    uint32_t from = !ours ? CORE_FROM_OTHER_TRANSPORT : source == MCA_BASE_VAR_SOURCE_FILE ? CORE_FROM_FILE : CORE_FROM_LAUNCHER;
    core_set(name, text ? text : "", from, source == MCA_BASE_VAR_SOURCE_FILE ? file : NULL);
}

static void pass_ours(void) {
    for (variable *v = variables; v; v = v->next) pass(v->index, v->name, true);
}

/* Twice, because the first round may name a folder of components that have parameters of their own. */
int shim_register_parameters(void) {
    core_list_parameters(shim_job_name(), declare);
    pass_ours();
    core_list_parameters(shim_job_name(), declare);
    return OMPI_SUCCESS;
}

/* Open MPI's transport has usually not been loaded, so its variable is registered just long enough to read. */
static void inherit(const char *component, const char *suffix, mca_base_var_type_t type) {
    union { char *text; int number; } storage = {NULL};
    const mca_base_var_t *known;
    char name[64];
    snprintf(name, sizeof name, "btl_%s_%s", component, suffix);
    int index = mca_base_var_find("opal", "btl", component, suffix);
    if (index >= 0 && !mca_base_var_get(index, &known)) {
        pass(index, name, false);
        return;
    }
    index = mca_base_var_register("opal", "btl", component, suffix, NULL, type, NULL, 0, MCA_BASE_VAR_FLAG_DWG,
                                  OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_READONLY, &storage);
    if (index >= 0) pass(index, name, false), mca_base_var_deregister(index);
}

void shim_pass_parameters(void) {
    char *const *files;
    if (!mca_base_var_get_value(mca_base_var_find("opal", "mca", "base", "param_files"), &files, NULL, NULL)) core_read_files(*files);
    pass_ours();
    inherit("tcp", "if_include", MCA_BASE_VAR_TYPE_STRING), inherit("tcp", "if_exclude", MCA_BASE_VAR_TYPE_STRING);
    inherit("tcp", "port_min_v4", MCA_BASE_VAR_TYPE_INT), inherit("tcp", "port_range_v4", MCA_BASE_VAR_TYPE_INT);
    inherit("openib", "if_include", MCA_BASE_VAR_TYPE_STRING), inherit("openib", "if_exclude", MCA_BASE_VAR_TYPE_STRING);
}
