/* The launcher's name service, which MPI_Publish_name uses too. Unlike that, these raise no MPI error. */
#include "shim.h"

#include <stdio.h>
#include <string.h>

enum { SECONDS_TO_WAIT = 60 };

static shim_bytes copy(const void *bytes, size_t length) {
    shim_bytes copied = {malloc(length), length};
    if (copied.bytes) memcpy(copied.bytes, bytes, length);
    return copied;
}

#if OMPI_MAJOR_VERSION == 4

static opal_value_t *append(opal_list_t *list, const char *key, opal_data_type_t type) {
    opal_value_t *value = OBJ_NEW(opal_value_t);
    value->key = strdup(key);
    value->type = type;
    opal_list_append(list, &value->super);
    return value;
}

static bool publish(const char *name, const unsigned char *bytes, size_t length) {
    opal_list_t values;
    OBJ_CONSTRUCT(&values, opal_list_t);
    append(&values, name, OPAL_BYTE_OBJECT)->data.bo = (opal_byte_object_t){.size = length, .bytes = copy(bytes, length).bytes};
    int error = opal_pmix.publish(&values);
    OPAL_LIST_DESTRUCT(&values);
    return !error;
}

shim_bytes shim_fetch_published(const char *name) {
    shim_bytes found = {NULL, 0};
    opal_list_t wanted, options;
    OBJ_CONSTRUCT(&wanted, opal_list_t);
    OBJ_CONSTRUCT(&options, opal_list_t);
    opal_pmix_pdata_t *entry = OBJ_NEW(opal_pmix_pdata_t);
    entry->value.key = strdup(name);
    opal_list_append(&wanted, &entry->super);
    append(&options, OPAL_PMIX_WAIT, OPAL_BOOL)->data.flag = true;
    append(&options, OPAL_PMIX_TIMEOUT, OPAL_INT)->data.integer = SECONDS_TO_WAIT;
    if (!opal_pmix.lookup(&wanted, &options) && entry->value.type == OPAL_BYTE_OBJECT)
        found = copy(entry->value.data.bo.bytes, entry->value.data.bo.size);
    OPAL_LIST_DESTRUCT(&wanted);
    OPAL_LIST_DESTRUCT(&options);
    return found;
}

#else

/* The structures are filled in by hand, since PMIx's macros for that differ between its releases. */
static bool publish(const char *name, const unsigned char *bytes, size_t length) {
    pmix_info_t entry = {.value = {.type = PMIX_BYTE_OBJECT, .data.bo = {.bytes = (char *)bytes, .size = length}}};
    snprintf(entry.key, sizeof entry.key, "%s", name);
    return PMIx_Publish(&entry, 1) == PMIX_SUCCESS;
}

shim_bytes shim_fetch_published(const char *name) {
    shim_bytes found = {NULL, 0};
    pmix_pdata_t entry = {.value.type = PMIX_UNDEF};
    pmix_info_t options[] = {
        {.key = PMIX_WAIT, .value = {.type = PMIX_BOOL, .data.flag = true}},
        {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = SECONDS_TO_WAIT}},
    };
    snprintf(entry.key, sizeof entry.key, "%s", name);
    if (PMIx_Lookup(&entry, 1, options, 2) == PMIX_SUCCESS && entry.value.type == PMIX_BYTE_OBJECT) {
        found = copy(entry.value.data.bo.bytes, entry.value.data.bo.size);
        free(entry.value.data.bo.bytes);
    }
    return found;
}

#endif

void shim_publish(const char *name, const unsigned char *bytes, size_t length) {
    if (publish(name, bytes, length)) return;
    fputs("weftline: warning: the launcher does not publish this rank's network address, so ranks on other hosts cannot connect to it\n"
          "  open the network from the start with --mca pml_weftline_btl self,sm,tcp\n", stderr);
}
