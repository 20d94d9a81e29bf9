/* What differs between Open MPI 4 and 5. The symbols that only one of them has are weak, so that the other
 * can load the plug-in and be told why it is refused. */
#ifndef WEFTLINE_OMPI_SERIES_H
#define WEFTLINE_OMPI_SERIES_H

#if OMPI_MAJOR_VERSION == 4
#include "ompi/mca/rte/rte.h"
#include "opal/mca/pmix/pmix.h"
#define SERIES_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define SERIES_COLL_VERSION MCA_COLL_BASE_VERSION_2_0_0
#define SERIES_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_0_0
#define SERIES_COLL_COMPONENT mca_coll_base_component_2_0_0_t
#define SERIES_INFO_TEXT char
#define SERIES_EVERYWHERE OPAL_PMIX_GLOBAL
#define SERIES_INDEX(comm) ((comm)->c_contextid)
#define SERIES_HAS_INDEX(comm) true
#define SERIES_SERIAL(comm) 0
#define SERIES_SESSIONS_FLAG 0
#define SERIES_BSEND_INIT(threads) mca_pml_base_bsend_init(threads)
#define SERIES_BSEND_FINI() mca_pml_base_bsend_fini()
#define SERIES_IN_JOB (OMPI_PROC_MY_NAME->jobid != ORTE_JOBID_INVALID)
#define SERIES_ON_DEVICE CONVERTOR_CUDA
#define SERIES_MAY_HAVE_DEVICES OPAL_CUDA_SUPPORT
#define SERIES_HAS_ULFM false
#define SERIES_ABORT() abort()
#pragma weak mca_pml_base_bsend_fini
#pragma weak ompi_group_get_proc_ptr_raw
#pragma weak opal_pmix
#pragma weak opal_pmix_pdata_t_class
#pragma weak opal_value_t_class
#pragma weak orte_process_info
#elif OMPI_MAJOR_VERSION == 5
#include "ompi/runtime/ompi_rte.h"
#include "opal/mca/pmix/pmix-internal.h"
#define SERIES_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define SERIES_COLL_VERSION MCA_COLL_BASE_VERSION_2_4_0
#define SERIES_MPOOL_VERSION MCA_MPOOL_BASE_VERSION_3_1_0
#define SERIES_COLL_COMPONENT mca_coll_base_component_2_4_0_t
#define SERIES_INFO_TEXT const char
#define SERIES_EVERYWHERE PMIX_GLOBAL
#define SERIES_INDEX(comm) ((comm)->c_index)
#define SERIES_SERIAL(comm) ((comm)->c_contextid.cid_base)
/* With the flag, earlier releases would agree on no index for any communicator. */
#if OMPI_MINOR_VERSION > 0 || OMPI_RELEASE_VERSION >= 7
#define SERIES_HAS_INDEX(comm) OMPI_COMM_IS_GLOBAL_INDEX(comm)
#define SERIES_SESSIONS_FLAG MCA_PML_BASE_FLAG_SUPPORTS_EXT_CID
#else
#define SERIES_HAS_INDEX(comm) true
#define SERIES_SESSIONS_FLAG 0
#endif
#define SERIES_BSEND_INIT(threads) mca_pml_base_bsend_init()
#define SERIES_BSEND_FINI() OMPI_SUCCESS
#define SERIES_IN_JOB (OMPI_PROC_MY_NAME->jobid != OPAL_JOBID_INVALID)
#define SERIES_ON_DEVICE CONVERTOR_ACCELERATOR
#define SERIES_MAY_HAVE_DEVICES true
#if OPAL_ENABLE_FT_MPI
#include "ompi/runtime/params.h"
#define SERIES_HAS_ULFM ompi_ftmpi_enabled
#pragma weak ompi_ftmpi_enabled
#else
#define SERIES_HAS_ULFM false
#endif
#define SERIES_ABORT() ompi_rte_abort(1, NULL)
#pragma weak ompi_rte_abort
#pragma weak PMIx_Get
#pragma weak PMIx_Lookup
#pragma weak PMIx_Publish
#pragma weak PMIx_Put
#pragma weak PMIx_Value_free
#pragma weak opal_pmix_convert_jobid
#else
#error "the plug-in is for Open MPI 4 and 5"
#endif

#endif
