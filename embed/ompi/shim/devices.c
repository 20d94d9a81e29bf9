/* Buffers on a GPU, which only Open MPI's convertor may touch. */
#include "datatypes.h"

#if OMPI_MAJOR_VERSION == 4
#include "opal/runtime/opal_params.h"
#pragma weak opal_cuda_support

bool shim_finds_devices(void) { return opal_cuda_support; }

/* Only a convertor can ask. */
bool shim_is_device_address(const void *address) {
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_proc_local()->super.proc_convertor, &MPI_BYTE->super, 1, address, 0, &convertor);
    bool is_on_device = convertor.flags & (CONVERTOR_CUDA | CONVERTOR_CUDA_UNIFIED);
    OBJ_DESTRUCT(&convertor);
    return is_on_device;
}
#else
#include "opal/mca/accelerator/base/base.h"
#include <string.h>
#pragma weak opal_accelerator
#pragma weak opal_accelerator_base_selected_component

bool shim_finds_devices(void) { return strcmp(opal_accelerator_base_selected_component.base_version.mca_component_name, "null"); }

bool shim_is_device_address(const void *address) {
    int device;
    uint64_t flags = 0;
    return opal_accelerator.check_addr(address, &device, &flags) > 0;
}
#endif

bool shim_has_devices;
