//! The bindings to the libraries that are loaded at run time.
//!
//! They are generated from the system's headers and checked in, so that building needs neither.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

struct Library {
    /// The type that holds the loaded functions.
    name: &'static str,
    file: &'static str,
    headers: &'static [&'static str],
    functions: &'static str,
    /// Types and constants that no function's signature leads to.
    items: &'static str,
    /// Types that come from elsewhere, and the line that brings them in.
    foreign: (&'static str, &'static str),
}

const LIBRARIES: &[Library] = &[
    Library {
        name: "Verbs",
        file: "common-verbs/src/sys/verbs.rs",
        headers: &["infiniband/verbs.h"],
        functions: "ibv_(get|free)_device_list|ibv_get_device_name|ibv_(open|close|query)_device|ibv_query_port|\
            _ibv_query_gid_ex|ibv_(alloc|dealloc)_pd|ibv_(reg|dereg)_mr|ibv_(create|destroy)_(comp_channel|cq|srq|qp|ah)|\
            ibv_modify_qp|ibv_(get|ack)_async_event|ibv_get_cq_event|ibv_ack_cq_events|ibv_wc_status_str|\
            ibv_fork_init|ibv_is_fork_initialized",
        items: "ibv_(port_attr|access_flags|send_flags|qp_attr_mask|gid_type)|IBV_LINK_LAYER_.*",
        foreign: (
            "pthread_.*|__pthread_.*|__atomic_wide_counter.*",
            "use libc::{pthread_cond_t, pthread_mutex_t};",
        ),
    },
    Library {
        name: "Manager",
        file: "common-verbs/src/sys/manager.rs",
        headers: &["rdma/rdma_cma.h"],
        functions: "rdma_(create|destroy)_(event_channel|id)|rdma_(bind_addr|listen|resolve_addr|resolve_route|connect|\
            accept|reject|establish|disconnect|get_cm_event|ack_cm_event|init_qp_attr|event_str|get_src_port|set_option)",
        items: "RDMA_OPTION_ID(_TOS)?",
        foreign: (
            "ibv_[^s].*|ibv_s[^a].*|_ibv.*|_compat.*|_*pthread_.*|__atomic.*|sockaddr.*|in6?_.*|sa_family_t",
            "use super::verbs::*; use libc::{sockaddr, sockaddr_in, sockaddr_in6, sockaddr_storage};",
        ),
    },
    Library {
        name: "Umad",
        file: "common-verbs/src/sys/umad.rs",
        headers: &["infiniband/umad.h"],
        functions: "umad_(init|get_port|release_port|open_port|close_port|register|size|set_addr|send|recv|status)",
        items: "",
        foreign: ("", ""),
    },
    Library {
        name: "Fabric",
        file: "common-ofi/src/sys.rs",
        headers: &[
            "rdma/fabric.h",
            "rdma/fi_cm.h",
            "rdma/fi_endpoint.h",
            "rdma/fi_errno.h",
            "rdma/fi_rma.h",
            "rdma/fi_tagged.h",
        ],
        functions: "fi_(getinfo|freeinfo|dupinfo|fabric|strerror|version)",
        items: "fi_(context2|cq_tagged_entry|mr_mode)|FI_(MSG|RMA|TAGGED|READ|RECV|SEND|TRANSMIT|REMOTE_READ|\
            REMOTE_CQ_DATA|PEEK|CLAIM|DISCARD|COMPLETION|TRANSMIT_COMPLETE|DIRECTED_RECV|LOCAL_COMM|REMOTE_COMM|CONTEXT2?|\
            ORDER_SAS|MR_[A-Z_]+|EAGAIN|EAVAIL|ETRUNC|ECANCELED|ENOMSG|ENODATA|ETOOSMALL|GETWAIT|ENABLE|SOCKADDR(_IN6?)?)",
        foreign: ("", ""),
    },
    Library {
        name: "Fabric",
        file: "embed/libfabric/src/sys.rs",
        headers: &[
            "rdma/fabric.h",
            "rdma/fi_atomic.h",
            "rdma/fi_cm.h",
            "rdma/fi_collective.h",
            "rdma/fi_errno.h",
            "rdma/fi_tagged.h",
            "rdma/providers/fi_log.h",
            "rdma/providers/fi_prov.h",
        ],
        functions: "fi_(dupinfo|version|log|log_enabled|param_define)",
        items: "fi_(cq_(tagged_|data_|msg_)?entry|mr_mode|alias)|FI_(MSG|RMA|TAGGED|ATOMIC|READ|WRITE|RECV|SEND|REMOTE_[A-Z_]+|\
            MULTI_RECV|PEEK|CLAIM|DISCARD|INJECT|MORE|COMPLETION|[A-Z]+_COMPLET(E|ION)|DIRECTED_RECV|LOCAL_COMM|SYNC_ERR|EVENT|\
            ORDER_[A-Z_]+|(FETCH|COMPARE)_ATOMIC|EAVAIL|ETRUNC|ETOOSMALL|EOPBADSTATE|EBADFLAGS|ENOCQ|ENOAV|\
            (G|S)ETOPSFLAG|ENABLE|FORMAT_UNSPEC|CLASS_[A-Z]+|OPT_(ENDPOINT|MIN_MULTI_RECV))",
        foreign: ("", ""),
    },
];

pub fn generate(shell: &Shell) -> Result<()> {
    let scratch = shell.create_temp_dir()?;
    for &Library { name, file, headers, functions, items, foreign: (foreign, import) } in LIBRARIES {
        let header = scratch.path().join("all.h");
        shell.write_file(
            &header,
            headers.iter().map(|name| format!("#include <{name}>\n")).collect::<String>(),
        )?;
        let code = cmd!(
            shell,
            "bindgen {header} --dynamic-loading {name} --dynamic-link-require-all --allowlist-function {functions}
             --allowlist-item {items} --blocklist-type {foreign} --raw-line {import} --no-layout-tests --no-doc-comments
             --no-prepend-enum-name --with-derive-default --no-derive-debug --wrap-unsafe-ops --ctypes-prefix libc
             --rust-target 1.88 --rust-edition 2024 --disable-header-comment"
        )
        .read()
        .context("this needs `cargo install bindgen-cli`, and Debian's libclang-dev, librdmacm-dev, libibumad-dev and libfabric-dev")?;
        let preamble = "//! Made by `cargo xtask bindings`. Do not edit.\n\
            #![allow(missing_docs, nonstandard_style, dead_code, clippy::all, clippy::undocumented_unsafe_blocks)]\n";
        shell.write_file(file, format!("{preamble}\n{code}\n"))?;
        cmd!(shell, "rustfmt --edition 2024 {file}").run()?;
    }
    Ok(())
}
