//! Open devices, and the memory that is registered with them.

use crate::port::FULL_MEMBER;
use crate::rules::Listed;
use crate::sys::verbs::*;
use crate::sys::{Owned, check, load_verbs, without_blocking};
use crate::{LinkLayer, Port, Transport};
use ipnet::IpNet;
use std::ffi::{CStr, c_char};
use std::io;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weftline_opal::interfaces::{self, Interface};
use weftline_opal::rdma::{Gid, Protocol};

/// An entry of the library's list.
pub(crate) struct Entry<'a>(&'static Verbs, &'a ibv_device);

pub(crate) fn text(characters: &[c_char]) -> String {
    characters.iter().take_while(|&&c| c != 0).map(|c| char::from(c.to_ne_bytes()[0])).collect()
}

/// Lends the list of devices. Without the kernel's RDMA support, it is empty.
pub(crate) fn with_list<T>(action: impl FnOnce(&[Entry<'_>]) -> T) -> Result<T, String> {
    let (verbs, mut count) = (load_verbs()?, 0);
    // SAFETY: the list has `count` entries, which live until it is freed.
    unsafe {
        let list = verbs.ibv_get_device_list(&mut count);
        if list.is_null() {
            return Ok(action(&[]));
        }
        // Before Linux 5.9, a fork takes pinned pages away from the parent unless they are marked.
        if verbs.ibv_is_fork_initialized() == IBV_FORK_DISABLED {
            verbs.ibv_fork_init();
        }
        let result = action(&(0..count as usize).map(|at| Entry(verbs, &**list.add(at))).collect::<Vec<_>>());
        verbs.ibv_free_device_list(list);
        Ok(result)
    }
}

impl Listed for Entry<'_> {
    type Open = Device;

    fn name(&self) -> String {
        text(&self.1.name)
    }

    fn open(&self) -> Result<Device, String> {
        let Self(verbs, listed) = *self;
        // SAFETY: the device is in a live list, and each later call is given what an earlier one made.
        let open = || unsafe {
            let context = verbs.ibv_open_device(std::ptr::from_ref(listed).cast_mut());
            let context = Owned::new(context, verbs.ibv_close_device, ())?;
            let domain =
                Owned::new(verbs.ibv_alloc_pd(context.get()), verbs.ibv_dealloc_pd, context.clone())?;
            let mut limits = ibv_device_attr::default();
            check(verbs.ibv_query_device(context.get(), &mut limits))?;
            let transport = match listed.transport_type {
                IBV_TRANSPORT_IB => Transport::InfiniBand,
                IBV_TRANSPORT_IWARP => Transport::Iwarp,
                _ => Transport::Other,
            };
            let (notices, folder) =
                (without_blocking((*context.get()).async_fd)?, text(&listed.ibdev_path).into());
            io::Result::Ok(Device {
                verbs,
                context,
                domain,
                limits,
                notices,
                outages: [const { AtomicBool::new(false) }; 256],
                transport,
                folder,
                name: self.name(),
            })
        };
        open().map_err(|error| {
            format!("it cannot be opened: {error}; check the permissions in /dev/infiniband")
        })
    }
}

/// An open device with its protection domain. Its descriptor is readable when it has notices.
pub struct Device {
    pub(crate) verbs: &'static Verbs,
    pub(crate) context: Arc<Owned<ibv_context>>,
    pub(crate) domain: Arc<Owned<ibv_pd>>,
    pub(crate) limits: ibv_device_attr,
    notices: BorrowedFd<'static>,
    outages: [AtomicBool; 256],
    transport: Transport,
    folder: PathBuf,
    /// Its name.
    pub name: String,
}

/// Registered memory.
pub struct Region {
    _handle: Arc<Owned<ibv_mr>>,
    /// The key for our adapter.
    pub local_key: u32,
    /// The key for a peer's.
    pub remote_key: u32,
}

fn number_in(file: &Path) -> Option<u32> {
    std::fs::read_to_string(file).ok()?.trim().parse().ok()
}

impl Device {
    /// Pins memory for the adapter to fill, or else for a peer to read.
    ///
    /// Nothing is touched through it except by the unsafe calls that are given its keys.
    pub fn register(
        &self,
        memory: Range<usize>,
        access: Option<weftline_opal::memory::Access>,
    ) -> io::Result<Region> {
        use weftline_opal::memory::Access::{Fill, Lend};
        let access = match access {
            Some(Lend) => IBV_ACCESS_REMOTE_READ,
            // iWARP delivers what was read as if the peer wrote it.
            Some(Fill) if self.transport == Transport::Iwarp => {
                IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE
            }
            _ => IBV_ACCESS_LOCAL_WRITE,
        };
        let start = std::ptr::with_exposed_provenance_mut(memory.start);
        // SAFETY: the kernel checks the range, and the region is read only once it exists.
        unsafe {
            let region = self.verbs.ibv_reg_mr(self.domain.get(), start, memory.len(), access as _);
            let handle = Owned::new(region, self.verbs.ibv_dereg_mr, self.domain.clone())?;
            Ok(Region { _handle: handle, local_key: (*region).lkey, remote_key: (*region).rkey })
        }
    }

    /// The reads that a connection may have under way, in each direction.
    pub fn reads(&self) -> u8 {
        self.limits.max_qp_rd_atom.min(self.limits.max_qp_init_rd_atom).clamp(1, 8) as u8
    }

    /// Takes the notices that wait, and gives each port that has changed with whether it is now active.
    pub fn port_changes(&self) -> Vec<(u8, bool)> {
        let (mut changes, mut event) = (Vec::new(), ibv_async_event::default());
        // SAFETY: the descriptor does not block, a port's event holds its number, and each is acknowledged once.
        unsafe {
            while self.verbs.ibv_get_async_event(self.context.get(), &mut event) == 0 {
                if let kind @ (IBV_EVENT_PORT_ACTIVE | IBV_EVENT_PORT_ERR) = event.event_type {
                    let (port, is_up) = (event.element.port_num as u8, kind == IBV_EVENT_PORT_ACTIVE);
                    self.outages[usize::from(port)].fetch_or(!is_up, Relaxed);
                    changes.push((port, is_up));
                }
                // No completion follows these, so the ports' connections have to be given up.
                if let IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR | IBV_EVENT_DEVICE_FATAL = event.event_type {
                    for port in 1..=self.limits.phys_port_cnt {
                        self.outages[usize::from(port)].store(true, Relaxed);
                        changes.push((port, false));
                    }
                }
                self.verbs.ibv_ack_async_event(&mut event);
            }
        }
        changes
    }

    /// A port's attributes now.
    pub fn port(&self, number: u8) -> io::Result<Port> {
        let mut found = ibv_port_attr::default();
        // SAFETY: the call fills the start of the structure, as the header's own fallback has it do.
        check(unsafe { self.verbs.ibv_query_port(self.context.get(), number, (&raw mut found).cast()) })?;
        let is_ethernet = u32::from(found.link_layer) == IBV_LINK_LAYER_ETHERNET;
        let partition_keys = self.partition_keys(number, found.pkey_tbl_len);
        let mut port = Port {
            number,
            transport: self.transport,
            link: if is_ethernet { LinkLayer::Ethernet } else { LinkLayer::InfiniBand },
            state: ["NOP", "DOWN", "INIT", "ARMED", "ACTIVE"]
                .get(found.state as usize)
                .unwrap_or(&"DEFERRED"),
            lid: found.lid,
            partition: partition_keys.iter().position(|&key| key > FULL_MEMBER).unwrap_or(0) as u16,
            partition_keys,
            speed_mbps: crate::port::speed_mbps(found.active_width, found.active_speed),
            mtu: 128 << found.active_mtu.min(5),
            largest_mtu: 128 << found.max_mtu.min(5),
            numa_node: number_in(&self.folder.join("device/numa_node")),
            interface: self.interface_of(number),
            gids: Vec::new(),
        };
        let interfaces = interfaces::all()?;
        if self.transport == Transport::Iwarp {
            // Its table holds only the hardware address.
            let own = interfaces.iter().filter(|interface| Some(&interface.name) == port.interface.as_ref());
            let gid = |(index, &address)| Gid { index, protocol: Protocol::Iwarp, address };
            port.gids = (0..=u8::MAX).zip(own.flat_map(|interface| &interface.addresses)).map(gid).collect();
        } else {
            let indices = (0..=u8::MAX).take(found.gid_tbl_len as usize);
            port.gids = indices.filter_map(|index| self.gid(number, index, &interfaces)).collect();
        }
        Ok(port)
    }

    fn partition_keys(&self, port: u8, count: u16) -> Vec<u16> {
        let read = |index: u16| {
            let text =
                std::fs::read_to_string(self.folder.join(format!("ports/{port}/pkeys/{index}"))).ok()?;
            u16::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
        };
        let mut keys: Vec<_> = (0..count).map_while(read).collect();
        keys.truncate(keys.iter().rposition(|&key| key & !FULL_MEMBER != 0).map_or(0, |last| last + 1));
        keys
    }

    /// The receive buffers that its queue pairs can share, beside as many completions of sends. It may be 0.
    pub fn most_shared_receives(&self) -> usize {
        let most = self.limits.max_srq_wr.min(self.limits.max_cqe / 2);
        if self.limits.max_srq > 0 { most.max(0) as usize } else { 0 }
    }

    /// The queue pairs that it has for all processes together.
    pub fn most_queue_pairs(&self) -> usize {
        self.limits.max_qp.max(0) as usize
    }

    /// Whether this port has gone down since the last call. Any port's module may have taken the notice.
    pub fn take_outage(&self, port: u8) -> bool {
        self.outages[usize::from(port)].swap(false, Relaxed)
    }

    fn gid(&self, port: u8, index: u8, interfaces: &[Interface]) -> Option<Gid> {
        let (mut entry, size) = (ibv_gid_entry::default(), size_of::<ibv_gid_entry>());
        // SAFETY: the call fills the entry, and any bytes are a GID.
        let bytes = unsafe {
            check(self.verbs._ibv_query_gid_ex(
                self.context.get(),
                port.into(),
                index.into(),
                &mut entry,
                0,
                size,
            ))
            .ok()?;
            entry.gid.raw
        };
        let protocol =
            [Protocol::InfiniBand, Protocol::RoceV1, Protocol::RoceV2].get(entry.gid_type as usize)?;
        let address = Ipv6Addr::from(bytes).to_canonical();
        let known =
            interfaces.iter().flat_map(|interface| &interface.addresses).find(|net| net.addr() == address);
        Some(Gid { index, protocol: *protocol, address: known.copied().or(IpNet::new(address, 64).ok())? })
    }

    /// RoCE ports name it beside their first GID. Others are found among the adapter's interfaces, or by the
    /// hardware address that is an iWARP port's GID.
    fn interface_of(&self, port: u8) -> Option<String> {
        let named = std::fs::read_to_string(self.folder.join(format!("ports/{port}/gid_attrs/ndevs/0")));
        named
            .ok()
            .map(|name| name.trim().into())
            .or_else(|| {
                let mut all = std::fs::read_dir(self.folder.join("device/net")).ok()?.flatten();
                let own =
                    all.find(|entry| number_in(&entry.path().join("dev_port")) == Some(u32::from(port) - 1))?;
                own.file_name().into_string().ok()
            })
            .or_else(|| {
                let digits =
                    |file: PathBuf| Some(std::fs::read_to_string(file).ok()?.trim().replace(':', ""));
                let gid = digits(self.folder.join(format!("ports/{port}/gids/0")))
                    .filter(|_| self.transport == Transport::Iwarp)?;
                let mut all = std::fs::read_dir("/sys/class/net").ok()?.flatten();
                all.find(|entry| digits(entry.path().join("address")).as_deref() == gid.get(..12))?
                    .file_name()
                    .into_string()
                    .ok()
            })
    }

    pub(crate) fn query_ports(&self) -> Vec<Result<Port, String>> {
        let ask = |number| self.port(number).map_err(|error| format!("it cannot be queried: {error}"));
        (1..=self.limits.phys_port_cnt).map(ask).collect()
    }

    /// The library's words for a completion's status.
    pub fn status_text(&self, status: u32) -> String {
        // SAFETY: it gives a constant string for any number.
        unsafe { CStr::from_ptr(self.verbs.ibv_wc_status_str(status)) }.to_string_lossy().into()
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notices
    }
}
