//! Open MPI's names, which users' files are full of.

use weftline_mca_params::Vocabulary;

pub const OPEN_MPI: Vocabulary = Vocabulary {
    optional_prefix: "pml_weftline_",
    aliases: &[("vader", "sm"), ("shm", "sm"), ("openib", "verbs")],
    foreign_components: &[
        "bfo", "cm", "mxm", "ob1", "ofi", "portals4", "psm", "psm2", "scif", "smcuda", "uct", "ucx", "ugni",
        "usnic", "verbs", "yalla",
    ],
    foreign_parameters: &[
        "bml",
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
