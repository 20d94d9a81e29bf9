//! What the provider offers, and whether that meets a caller's hints.

use crate::flags::*;
use crate::messages::TAG_BITS;
use crate::pieces::MOST_PIECES;
use crate::requests::{LARGEST_INJECT, MOST_INJECTED};
use crate::sys::{self, fi_domain_attr, fi_ep_attr, fi_info};
use std::ffi::{CStr, c_char};
use weftline::raw::Locator;

pub const NAME: &CStr = c"weftline";
const KINDS: u64 = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
const MESSAGE_WAYS: u64 = FI_SEND | FI_RECV;
const MEMORY_WAYS: u64 = FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
const REACH: u64 = FI_LOCAL_COMM | FI_REMOTE_COMM;
const CAPABILITIES: u64 =
    KINDS | MESSAGE_WAYS | MEMORY_WAYS | REACH | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_REMOTE_CQ_DATA;
/// Messages keep their order, and so do one-sided operations, but not one sort against the other.
const ORDER: u64 = FI_ORDER_SAS
    | (FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW)
    | (FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW)
    | (FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW);
const LARGEST_MESSAGE: usize = 1 << 46;
const DATA_BYTES: usize = 4;
/// For what only memory limits.
const MANY: usize = 1 << 20;

/// A description with each of its parts. Those that the caller has left out are zero.
#[derive(Default)]
pub struct Hints {
    info: fi_info,
    transmit: sys::fi_tx_attr,
    receive: sys::fi_rx_attr,
    endpoint: fi_ep_attr,
    domain: fi_domain_attr,
    fabric: sys::fi_fabric_attr,
}

impl Hints {
    /// # Safety
    /// `info` must be null or a description, which must outlive the result.
    pub unsafe fn read(info: *const fi_info) -> Self {
        // SAFETY: each pointer is null or valid.
        unsafe {
            let Some(&info) = info.as_ref() else { return Self::default() };
            Self {
                info,
                transmit: info.tx_attr.as_ref().copied().unwrap_or_default(),
                receive: info.rx_attr.as_ref().copied().unwrap_or_default(),
                endpoint: info.ep_attr.as_ref().copied().unwrap_or_default(),
                domain: info.domain_attr.as_ref().copied().unwrap_or_default(),
                fabric: info.fabric_attr.as_ref().copied().unwrap_or_default(),
            }
        }
    }

    /// The first thing that the provider cannot do.
    pub fn objection(&self) -> Option<String> {
        let Self { info, transmit, receive, endpoint, domain, fabric } = self;
        // SAFETY: a description's names are C strings.
        let is_ours = |name: *const c_char| name.is_null() || unsafe { CStr::from_ptr(name) } == NAME;
        let lacking = [
            ("the capabilities", (info.caps | transmit.caps | receive.caps | domain.caps) & !CAPABILITIES),
            ("the orders of messages", (transmit.msg_order | receive.msg_order) & !ORDER),
            ("the orders of completions", transmit.comp_order | receive.comp_order),
            ("the tag bits", endpoint.mem_tag_format & !TAG_BITS),
            ("the flags", transmit.op_flags & FI_COMMIT_COMPLETE),
        ];
        let limits = [
            ("inject_size", transmit.inject_size, LARGEST_INJECT),
            ("iov_limit", transmit.iov_limit.max(receive.iov_limit), MOST_PIECES),
            ("rma_iov_limit", transmit.rma_iov_limit, 1),
            ("mr_iov_limit", domain.mr_iov_limit, 1),
            ("max_msg_size", endpoint.max_msg_size, LARGEST_MESSAGE),
            ("cq_data_size", domain.cq_data_size, DATA_BYTES),
            ("mr_key_size", domain.mr_key_size, size_of::<u64>()),
            ("auth_key_size", endpoint.auth_key_size.max(domain.auth_key_size), 0),
            ("the contexts of an endpoint", endpoint.tx_ctx_cnt.max(endpoint.rx_ctx_cnt), 1),
            ("the contexts of an endpoint", domain.max_ep_tx_ctx.max(domain.max_ep_rx_ctx), 1),
        ];
        let rules = [
            (
                [sys::FI_EP_UNSPEC, sys::FI_EP_RDM].contains(&endpoint.type_),
                "its endpoints are all FI_EP_RDM",
            ),
            (endpoint.protocol == 0, "it has a protocol of its own"),
            (domain.data_progress != sys::FI_PROGRESS_AUTO, "it matches messages only while it is polled"),
            (
                info.addr_format == sys::FI_FORMAT_UNSPEC && info.src_addr.is_null(),
                "its names come only from fi_getname",
            ),
            (is_ours(domain.name) && is_ours(fabric.name), "its fabric and its domain are called weftline"),
        ];
        let lack = lacking
            .iter()
            .find(|(_, bits)| *bits != 0)
            .map(|(what, bits)| format!("it lacks {what} {bits:#x}"));
        let excess = limits.iter().find(|(_, wanted, most)| wanted > most);
        lack.or(excess.map(|(what, wanted, most)| format!("{what} is at most {most}, not {wanted}")))
            .or(rules.iter().find(|(holds, _)| !holds).map(|(_, why)| why.to_string()))
    }

    /// A kind that is named without its ways has them all.
    fn capabilities(&self) -> u64 {
        let mut wanted = self.info.caps;
        if wanted & KINDS == 0 {
            wanted |= KINDS | FI_DIRECTED_RECV;
        }
        for (kinds, ways) in [(FI_MSG | FI_TAGGED, MESSAGE_WAYS), (FI_RMA | FI_ATOMIC, MEMORY_WAYS)] {
            if wanted & kinds != 0 && wanted & ways == 0 {
                wanted |= ways;
            }
        }
        wanted | REACH | if wanted & FI_MSG != 0 { FI_MULTI_RECV } else { 0 }
    }

    /// # Safety
    /// `info` must be new from the library, with all of its parts.
    pub unsafe fn answer(&self, info: &mut fi_info) {
        let or = |wanted: u32, default| if wanted == 0 { default } else { wanted };
        // SAFETY: the caller vouches for the parts, and the library frees the names.
        let (transmit, receive, endpoint, domain) = unsafe {
            (*info.fabric_attr).name = libc::strdup(NAME.as_ptr());
            (*info.domain_attr).name = libc::strdup(NAME.as_ptr());
            (&mut *info.tx_attr, &mut *info.rx_attr, &mut *info.ep_attr, &mut *info.domain_attr)
        };
        info.caps = self.capabilities();
        transmit.caps = info.caps & (KINDS | FI_SEND | FI_READ | FI_WRITE);
        transmit.op_flags = self.transmit.op_flags;
        transmit.msg_order = ORDER;
        transmit.inject_size = LARGEST_INJECT;
        transmit.size = self.transmit.size.max(MOST_INJECTED);
        transmit.iov_limit = MOST_PIECES;
        transmit.rma_iov_limit = 1;
        receive.caps = info.caps & !(REACH | FI_SEND | FI_READ | FI_WRITE);
        receive.op_flags = self.receive.op_flags;
        receive.msg_order = ORDER;
        receive.size = self.receive.size.max(MOST_INJECTED);
        receive.iov_limit = MOST_PIECES;
        endpoint.type_ = sys::FI_EP_RDM;
        endpoint.max_msg_size = LARGEST_MESSAGE;
        endpoint.max_order_raw_size = LARGEST_MESSAGE;
        endpoint.max_order_war_size = LARGEST_MESSAGE;
        endpoint.max_order_waw_size = LARGEST_MESSAGE;
        endpoint.mem_tag_format = match self.endpoint.mem_tag_format {
            0 => TAG_BITS & 0xaaaa_aaaa_aaaa_aaaa,
            wanted => wanted,
        };
        (endpoint.tx_ctx_cnt, endpoint.rx_ctx_cnt) = (1, 1);
        domain.threading = or(self.domain.threading, sys::FI_THREAD_SAFE);
        domain.control_progress = or(self.domain.control_progress, sys::FI_PROGRESS_AUTO);
        domain.data_progress = sys::FI_PROGRESS_MANUAL;
        domain.resource_mgmt = sys::FI_RM_ENABLED;
        domain.av_type = or(self.domain.av_type, sys::FI_AV_TABLE);
        // Only these two modes of old have to be repeated.
        domain.mr_mode = [sys::FI_MR_BASIC, sys::FI_MR_SCALABLE]
            .map(|mode| mode as i32)
            .into_iter()
            .find(|&mode| mode == self.domain.mr_mode)
            .unwrap_or(0);
        domain.mr_key_size = size_of::<u64>();
        domain.cq_data_size = DATA_BYTES;
        domain.caps = REACH;
        domain.max_err_data = 512;
        (domain.max_ep_tx_ctx, domain.max_ep_rx_ctx, domain.mr_iov_limit) = (1, 1, 1);
        (domain.ep_cnt, domain.tx_ctx_cnt, domain.rx_ctx_cnt) = (256, 256, 256);
        (domain.cq_cnt, domain.cntr_cnt, domain.mr_cnt) = (MANY, MANY, MANY);
        const _: () = assert!(Locator::LENGTH <= 64, "FI_NAME_MAX");
    }
}
