/* The mpool component, by which MPI_Alloc_mem gives memory that a window can map into the other ranks of the host. */
#include "windows.h"

#include "opal/mca/mpool/mpool.h"

/* Above the default pool's 50. */
enum { PRIORITY = 60 };

extern mca_mpool_base_component_t mca_mpool_weftline_component;

static void *allocate(mca_mpool_base_module_t *pool, size_t length, size_t alignment, uint32_t flags) {
    (void)pool, (void)flags;
    void *start = core_allocate(length, alignment);
    if (!start && posix_memalign(&start, alignment < sizeof start ? sizeof start : alignment, length)) return NULL;
    return start;
}

static void give_back(mca_mpool_base_module_t *pool, void *start) {
    (void)pool;
    if (!core_free(start)) free(start);
}

static mca_mpool_base_module_t pool = {
    .mpool_component = &mca_mpool_weftline_component,
    .mpool_alloc = allocate,
    .mpool_free = give_back,
    .flags = MCA_MPOOL_FLAGS_MPI_ALLOC_MEM,
};

/* Hints ask for another pool, such as one of huge pages. */
static bool has_hints(const char *hints) {
    char *const *site_hints;
    if (hints && *hints) return true;
    int index = mca_base_var_find("opal", "mpool", "base", "default_hints");
    return !mca_base_var_get_value(index, &site_hints, NULL, NULL) && *site_hints && **site_hints;
}

static int query(const char *hints, int *priority, mca_mpool_base_module_t **module) {
    if (!core_is_open() || has_hints(hints)) return OPAL_ERR_NOT_AVAILABLE;
    if (priority) *priority = PRIORITY;
    if (module) *module = &pool;
    return OPAL_SUCCESS;
}

__attribute__((visibility("default"))) mca_mpool_base_component_t mca_mpool_weftline_component = {
    .mpool_version = {SERIES_MPOOL_VERSION, SHIM_COMPONENT(shim_check_series)},
    .mpool_query = query,
};
