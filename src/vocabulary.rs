//! Open MPI's names, which users' files are full of.

use weftline_mca_params::Vocabulary;

pub const OPEN_MPI: Vocabulary = Vocabulary {
    optional_prefix: "pml_weftline_",
    aliases: &[("vader", "sm"), ("shm", "sm"), ("openib", "verbs")],
    foreign_components: &[
        "bfo", "cm", "mxm", "ob1", "ofi", "portals4", "psm", "psm2", "scif", "smcuda", "uct", "ucx", "ugni",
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
        "mtl",
        "plm",
        "pml_base",
        "pml_v",
        "rml",
    ],
};
