//! Asking libfabric what it has.

use crate::sys::*;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr::{null, null_mut};
use weftline_opal::foreign::text;

weftline_opal::library!(load: Fabric = "libfabric.so.1", "libfabric 1.9 or later (Debian: libfabric1)");

/// EFA turns its RDMA off for a caller of an earlier version. The bindings are from 1.17, whose layouts 1.18 has too, and
/// later libraries keep those for us.
const API: u32 = 1 << 16 | 18;

/// What a component needs of a provider, beyond ordered and reliable datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Reading a peer's memory.
    Reads,
    /// Tagged messages, with four bytes of completion data.
    Tags,
}

/// One of libfabric's error numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Error(pub i32);

#[allow(missing_docs)]
impl Error {
    pub const AGAIN: Self = Self(FI_EAGAIN as i32);
    pub const CANCELLED: Self = Self(FI_ECANCELED as i32);
    pub const NO_MESSAGE: Self = Self(FI_ENOMSG as i32);
    pub const TRUNCATED: Self = Self(FI_ETRUNC as i32);

    pub(crate) fn check(status: isize) -> Result<usize, Self> {
        usize::try_from(status).map_err(|_| Self(-status as i32))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: it gives a constant string for any number.
        f.write_str(&load().map_or_else(|why| why, |library| unsafe { text(library.fi_strerror(self.0)) }))
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error.to_string())
    }
}

/// What one provider says of one domain.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Traits {
    /// Such as `tcp;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub domain: String,
    pub address: Option<IpAddr>,
    pub largest_message: usize,
    pub largest_inject: usize,
    /// The receives that may be posted at once.
    pub receives: usize,
    pub tag_bits: u32,
    pub(crate) memory_mode: u32,
    pub(crate) key_bytes: usize,
}

impl Traits {
    /// The domain without what the provider adds for each kind of endpoint.
    pub(crate) fn device(&self) -> &str {
        self.domain.trim_end_matches("-dgram").trim_end_matches("-xrc").trim_end_matches("-rdm")
    }

    /// The provider without the utility layers on top of it.
    pub fn core(&self) -> &str {
        self.provider.split(';').next().unwrap_or_default()
    }
}

/// A description of the library's, or a list of them.
pub struct Info(pub &'static Fabric, pub *mut fi_info);

// SAFETY: it is plain data on the heap.
unsafe impl Send for Info {}

impl Drop for Info {
    fn drop(&mut self) {
        // SAFETY: the library allocated it, and takes null as well.
        unsafe { self.0.fi_freeinfo(self.1) }
    }
}

/// Such as `libfabric 1.17`.
pub fn release(library: &Fabric) -> String {
    // SAFETY: it only returns a number.
    let version = unsafe { library.fi_version() };
    format!("libfabric {}.{}", version >> 16, version & 0xffff)
}

/// The domains that meet a need, or else all of them, in the library's order of preference.
pub fn list(library: &'static Fabric, need: Option<Need>) -> Vec<(Traits, Info)> {
    // SAFETY: the library allocates each structure with all of its attributes, and the list lives until it is dropped.
    unsafe {
        let (hints, mut all) = (
            Info(library, need.map_or(null_mut(), |_| library.fi_dupinfo(null()))),
            Info(library, null_mut()),
        );
        if let (Some(hints), Some(need)) = (hints.1.as_mut(), need) {
            let domain = &mut *hints.domain_attr;
            (hints.mode, (*hints.ep_attr).type_) = (FI_CONTEXT | FI_CONTEXT2, FI_EP_RDM);
            ((*hints.tx_attr).msg_order, (*hints.rx_attr).msg_order) =
                (FI_ORDER_SAS.into(), FI_ORDER_SAS.into());
            (domain.threading, domain.resource_mgmt) = (FI_THREAD_DOMAIN, FI_RM_ENABLED);
            let (abilities, local, data) = match need {
                Need::Reads => (FI_RMA | FI_READ | FI_REMOTE_READ, FI_MR_LOCAL, 0),
                // Users' buffers are handed over as they are, for the provider to register if it must.
                Need::Tags => (FI_TAGGED, 0, 4),
            };
            (hints.caps, domain.cq_data_size) = ((FI_MSG | FI_SEND | FI_RECV | abilities).into(), data);
            domain.mr_mode =
                (local | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT) as _;
        }
        if library.fi_getinfo(library.fi_version().min(API), null(), null(), 0, hints.1, &mut all.1) != 0 {
            all.1 = null_mut();
        }
        std::iter::successors(all.1.as_ref(), |info| info.next.as_ref())
            .map(|info| (traits(info), Info(library, library.fi_dupinfo(info))))
            .filter(|(_, copy)| !copy.1.is_null())
            .collect()
    }
}

/// # Safety
/// `info` must be the library's.
unsafe fn traits(info: &fi_info) -> Traits {
    // SAFETY: it has all of its attributes, and an address of the stated length.
    unsafe {
        let (endpoint, domain) = (&*info.ep_attr, &*info.domain_attr);
        let is_socket = [FI_SOCKADDR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6].contains(&info.addr_format)
            && !info.src_addr.is_null();
        let address = match info.src_addrlen {
            16 if is_socket => {
                Some(Ipv4Addr::from(info.src_addr.byte_add(4).cast::<[u8; 4]>().read()).into())
            }
            28 if is_socket => {
                Some(Ipv6Addr::from(info.src_addr.byte_add(8).cast::<[u8; 16]>().read()).into())
            }
            _ => None,
        };
        Traits {
            provider: text((*info.fabric_attr).prov_name),
            fabric: text((*info.fabric_attr).name),
            domain: text(domain.name),
            address,
            largest_message: endpoint.max_msg_size,
            largest_inject: (*info.tx_attr).inject_size,
            receives: (*info.rx_attr).size,
            tag_bits: endpoint.mem_tag_format.checked_ilog2().map_or(64, |highest| highest + 1),
            memory_mode: domain.mr_mode as u32,
            key_bytes: domain.mr_key_size,
        }
    }
}
