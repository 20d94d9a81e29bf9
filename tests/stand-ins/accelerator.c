/* An accelerator component of Open MPI 5 whose memory faults on a plain access, as a GPU's does. */
#include "opal_config.h"

#include "opal/constants.h"
#include "opal/mca/accelerator/accelerator.h"

#include "device.h"

#include <string.h>

static void *reachable(const void *address) { return is_device(address) ? host_view(address) : (void *)address; }

static int check_address(const void *address, int *device, uint64_t *flags) {
    *device = 0, *flags = 0;
    return is_device(address);
}

static int copy(int to_device, int from_device, void *to, const void *from, size_t length, opal_accelerator_transfer_type_t way) {
    (void)to_device, (void)from_device, (void)way;
    memmove(reachable(to), reachable(from), length);
    return OPAL_SUCCESS;
}

static int copy_later(int to_device, int from_device, void *to, const void *from, size_t length, opal_accelerator_stream_t *stream,
                      opal_accelerator_transfer_type_t way) {
    (void)stream;
    return copy(to_device, from_device, to, from, length, way);
}

static int refuse(void) { return OPAL_ERR_NOT_IMPLEMENTED; }

static int accept_all(void) { return OPAL_SUCCESS; }

static opal_accelerator_base_module_t *init(void) {
    static opal_accelerator_base_module_t module = {
        .check_addr = check_address, .mem_copy = copy, .mem_move = copy, .mem_copy_async = copy_later};
    module.create_stream = (void *)refuse, module.create_event = (void *)refuse, module.mem_alloc = (void *)refuse;
    module.get_device = (void *)refuse, module.get_device_pci_attr = (void *)refuse, module.get_address_range = (void *)refuse;
    module.host_register = (void *)accept_all, module.host_unregister = (void *)accept_all;
    return &module;
}

static void finalize(opal_accelerator_base_module_t *module) { (void)module; }

opal_accelerator_base_component_t mca_accelerator_standin_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "standin"},
    .accelerator_init = init,
    .accelerator_finalize = finalize,
};
