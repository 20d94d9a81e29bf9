//! librdmacm, which connects queue pairs by IP address.

use crate::Device;
use crate::queues::{Policy, QueuePair, mtu_code};
use crate::sys::manager::*;
use crate::sys::verbs::{IBV_QP_STATE, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, ibv_qp_attr};
use crate::sys::{Owned, check, load_manager, without_blocking};
use rustix::net::SocketAddrAny;
use std::ffi::CStr;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;
use weftline_opal::fork::Private;

const RESOLVE_MS: i32 = 2000;
/// InfiniBand's reason for rejecting a call to a port that nobody listens on.
const NO_LISTENER: i32 = 8;

/// What has become of a call.
pub enum Step {
    /// Go on with [`Call::find_route`].
    AddressKnown,
    /// Go on with [`Call::connect`].
    RouteKnown,
    /// Somebody calls, with this greeting.
    Request(Call, Vec<u8>),
    /// The peer has accepted. Go on with [`Call::establish`].
    Accepted,
    /// The connection is up.
    Established,
    /// The peer's process has turned the call down.
    Declined,
    /// The peer's kernel says that nobody listens.
    NoListener,
    /// The peer has hung up.
    Disconnected,
    /// Something that changes nothing for a connection, such as a bond's new port.
    Hint,
    /// Anything else that ends it.
    Failed(String),
}

struct Events {
    library: &'static Manager,
    channel: *mut rdma_event_channel,
    /// A child that kept it would keep its dead parent's connections open.
    descriptor: Option<Private<BorrowedFd<'static>>>,
}

// SAFETY: the channel is a descriptor, and belongs to no thread.
unsafe impl Send for Events {}
// SAFETY: as above.
unsafe impl Sync for Events {}

impl Drop for Events {
    fn drop(&mut self) {
        self.descriptor = None;
        // SAFETY: every call held a reference to it.
        unsafe { self.library.rdma_destroy_event_channel(self.channel) };
    }
}

/// Where the steps of calls are announced.
pub struct Channel(Arc<Events>, BorrowedFd<'static>, Policy);

/// A listener, or one end of a connection.
pub struct Call(&'static Manager, Arc<Owned<rdma_cm_id>>, Policy);

/// What both ends of a connection can do.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Common {
    pub reads: u8,
    pub mtu: u32,
}

const DECLINED: &[u8] = b"declined";

impl Channel {
    /// Loads the library.
    pub fn new(policy: Policy) -> io::Result<Self> {
        let library = load_manager().map_err(io::Error::other)?;
        // SAFETY: the descriptor is open until the channel is destroyed.
        unsafe {
            let channel = library.rdma_create_event_channel();
            let descriptor = without_blocking(channel.as_ref().ok_or_else(io::Error::last_os_error)?.fd)?;
            Ok(Self(
                Arc::new(Events { library, channel, descriptor: Some(Private::new(descriptor)) }),
                descriptor,
                policy,
            ))
        }
    }

    /// # Safety
    /// `id` must be new, and of this channel.
    unsafe fn own(&self, id: *mut rdma_cm_id) -> io::Result<Call> {
        // SAFETY: the caller vouches for it.
        unsafe { Owned::new(id, self.0.library.rdma_destroy_id, self.0.clone()) }
            .map(|id| Call(self.0.library, id, self.2))
    }

    fn call(&self) -> io::Result<Call> {
        let mut id = null_mut();
        // SAFETY: the call makes a new one.
        let call = unsafe {
            check(self.0.library.rdma_create_id(self.0.channel, &mut id, null_mut(), RDMA_PS_TCP))?;
            self.own(id)?
        };
        // The manager's own packets take it too, and RoCE derives the service level from it.
        if let Some(mut class) = self.2.traffic_class {
            let (level, name) = (RDMA_OPTION_ID as _, RDMA_OPTION_ID_TOS as _);
            // SAFETY: the option has one byte, which is copied during the call.
            check(unsafe { call.0.rdma_set_option(id, level, name, (&raw mut class).cast(), 1) })?;
        }
        Ok(call)
    }

    /// Listens on any port at an address of `device`, and gives the port.
    pub fn listen(&self, device: &Device, address: IpAddr) -> io::Result<(Call, u16)> {
        let (call, mut address) = (self.call()?, SocketAddrAny::from(SocketAddr::new(address, 0)));
        let Call(library, id, _) = &call;
        // SAFETY: the address lives during the call. Once bound, the id names its device, if it has one.
        let port = unsafe {
            check(library.rdma_bind_addr(id.get(), address.as_mut_ptr().cast()))?;
            let bound =
                (*id.get()).verbs.as_ref().map(|context| CStr::from_ptr((*context.device).name.as_ptr()));
            if bound.is_none_or(|name| name.to_bytes() != device.name.as_bytes()) {
                return Err(io::Error::other("the IP address belongs to another RDMA device"));
            }
            check(library.rdma_listen(id.get(), 1024))?;
            library.rdma_get_src_port(id.get())
        };
        Ok((call, u16::from_be(port)))
    }

    /// Begins a call.
    pub fn dial(&self, from: IpAddr, to: SocketAddr) -> io::Result<Call> {
        let (call, [mut from, mut to]) =
            (self.call()?, [SocketAddr::new(from, 0), to].map(SocketAddrAny::from));
        // SAFETY: the addresses live during the call.
        check(unsafe {
            call.0.rdma_resolve_addr(
                call.1.get(),
                from.as_mut_ptr().cast(),
                to.as_mut_ptr().cast(),
                RESOLVE_MS,
            )
        })?;
        Ok(call)
    }

    /// The next step, with the [`Call::key`] of its call.
    pub fn next_step(&self) -> Option<(usize, Step)> {
        let (library, mut taken) = (self.0.library, null_mut());
        // SAFETY: the event and its private data live until they are acknowledged, which comes before any id can
        // be destroyed. A request comes with a new id.
        unsafe {
            check(library.rdma_get_cm_event(self.0.channel, &mut taken)).ok()?;
            let (id, kind, status, terms) =
                ((*taken).id, (*taken).event, (*taken).status, (*taken).param.conn.as_ref());
            let said = match terms.private_data.cast::<u8>() {
                start if start.is_null() => Vec::new(),
                start => std::slice::from_raw_parts(start, terms.private_data_len.into()).to_vec(),
            };
            library.rdma_ack_cm_event(taken);
            let step = match kind {
                RDMA_CM_EVENT_ADDR_RESOLVED => Step::AddressKnown,
                RDMA_CM_EVENT_ROUTE_RESOLVED => Step::RouteKnown,
                RDMA_CM_EVENT_CONNECT_REQUEST => Step::Request(self.own(id).ok()?, said),
                RDMA_CM_EVENT_CONNECT_RESPONSE => Step::Accepted,
                RDMA_CM_EVENT_ESTABLISHED => Step::Established,
                RDMA_CM_EVENT_REJECTED if said.starts_with(DECLINED) => Step::Declined,
                RDMA_CM_EVENT_REJECTED if [NO_LISTENER, -libc::ECONNREFUSED].contains(&status) => {
                    Step::NoListener
                }
                RDMA_CM_EVENT_DISCONNECTED => Step::Disconnected,
                RDMA_CM_EVENT_ADDR_CHANGE | RDMA_CM_EVENT_TIMEWAIT_EXIT => Step::Hint,
                _ => Step::Failed(format!(
                    "{}, status {status}",
                    CStr::from_ptr(library.rdma_event_str(kind)).to_string_lossy()
                )),
            };
            Some((id.addr(), step))
        }
    }
}

impl AsFd for Channel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.1
    }
}

impl Call {
    /// Tells it from the others that exist.
    pub fn key(&self) -> usize {
        self.1.get().addr()
    }

    /// Takes the pair through these states, with what the manager has learned of the path.
    fn ready(&self, queue: &QueuePair, states: &[u32], mtu: u32) -> io::Result<()> {
        states.iter().try_for_each(|&qp_state| {
            let (mut attributes, mut mask) = (ibv_qp_attr { qp_state, ..Default::default() }, 0);
            // SAFETY: it fills the two.
            check(unsafe { self.0.rdma_init_qp_attr(self.1.get(), &mut attributes, &mut mask) })?;
            // iWARP's last step is the kernel's.
            if mask as u32 & IBV_QP_STATE == 0 {
                return Ok(());
            }
            self.2.mark(&mut attributes.ah_attr);
            // Over RoCE the manager takes the caller's MTU, whatever the other end has.
            attributes.path_mtu = attributes.path_mtu.min(mtu_code(mtu));
            attributes.timeout = self.2.ack_timeout;
            attributes.min_rnr_timer = self.2.not_ready_pause;
            queue.modify(attributes, mask as u32)
        })
    }

    fn terms(&self, queue: &QueuePair, reads: u8, greeting: &[u8]) -> rdma_conn_param {
        rdma_conn_param {
            private_data: if greeting.is_empty() { std::ptr::null() } else { greeting.as_ptr().cast() },
            private_data_len: greeting.len() as u8,
            responder_resources: reads,
            initiator_depth: reads,
            flow_control: 0,
            retry_count: self.2.retries,
            rnr_retry_count: self.2.not_ready_retries,
            srq: 1,
            qp_num: queue.number,
        }
    }

    /// The caller's second step.
    pub fn find_route(&self) -> io::Result<()> {
        // SAFETY: the id is live.
        check(unsafe { self.0.rdma_resolve_route(self.1.get(), RESOLVE_MS) })
    }

    /// The third. The greeting may have 56 bytes.
    pub fn connect(&self, queue: &QueuePair, common: Common, greeting: &[u8]) -> io::Result<()> {
        self.ready(queue, &[IBV_QPS_INIT], common.mtu)?;
        // SAFETY: the greeting is copied during the call.
        check(unsafe { self.0.rdma_connect(self.1.get(), &mut self.terms(queue, common.reads, greeting)) })
    }

    /// The last. The peer's rights are known only now, so the first state is set again.
    pub fn establish(&self, queue: &QueuePair, common: Common) -> io::Result<()> {
        self.ready(queue, &[IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS], common.mtu)?;
        // SAFETY: the id is live.
        check(unsafe { self.0.rdma_establish(self.1.get()) })
    }

    /// Takes a request.
    pub fn accept(&self, queue: &QueuePair, common: Common) -> io::Result<()> {
        self.ready(queue, &[IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS], common.mtu)?;
        // SAFETY: the id is live.
        check(unsafe { self.0.rdma_accept(self.1.get(), &mut self.terms(queue, common.reads, &[])) })
    }

    /// Turns a request down.
    pub fn decline(self) {
        // SAFETY: the text is copied during the call.
        unsafe { self.0.rdma_reject(self.1.get(), DECLINED.as_ptr().cast(), DECLINED.len() as u8) };
    }

    /// Tells the peer that the connection has ended.
    pub fn hang_up(&self) {
        // SAFETY: the id is live. If it is not connected, this fails cleanly.
        unsafe { self.0.rdma_disconnect(self.1.get()) };
    }
}
