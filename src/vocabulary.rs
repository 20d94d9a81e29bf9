//! Open MPI's names, which users' files are full of.

use weftline_mca_params::Vocabulary;

pub const OPEN_MPI: Vocabulary = Vocabulary {
    optional_prefix: "pml_weftline_",
    aliases: &[("vader", "sm"), ("shm", "sm"), ("openib", "verbs")],
    foreign_components: &[
        "bfo", "cm", "mxm", "ob1", "portals4", "psm", "psm2", "scif", "smcuda", "uct", "ucx", "ugni",
        "usnic", "yalla",
    ],
    foreign_parameters: &[
        "bml",
        "btl_verbs_allow_ib",
        "btl_verbs_cpc_include",
        "btl_verbs_receive_queues",
        "btl_verbs_want_fork_support",
        "btl_verbs_warn_default_gid_prefix",
        "btl_verbs_warn_no_device_params_found",
        "rcache_base",
        "rcache_grdma",
        "btl_tcp_port_min_v6",
        "btl_tcp_port_range_v6",
        "dl",
        "fbtl",
        "pmix",
        "rtc",
        "rte",
        "mtl_ofi_av",
        "mtl_ofi_priority",
        "mtl_ofi_provider_exclude",
        "mtl_ofi_provider_include",
        "mtl_ofi_tag_mode",
        "btl_ofi_mode",
        "btl_ofi_provider_exclude",
        "btl_ofi_provider_include",
        "opal_common_ofi",
        "plm",
        "pml_base",
        "pml_v",
        "rml",
    ],
};
