//! Completion queues, the shared receive queue, and queue pairs.

use crate::rules::{Adapter, Service};
use crate::sys::verbs::*;
use crate::sys::{Owned, check, without_blocking};
use crate::{Device, Port};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::sync::Arc;

/// The most requests that one call posts, or completions that one call takes.
pub const BATCH: usize = 16;
/// What precedes a datagram in its receive buffer.
pub const DATAGRAM_PREFIX: usize = 40;
const DATAGRAM_KEY: u32 = 0x5746_544c;
const INLINE_SIZES: [u32; 3] = [128, 64, 0];

/// Calls an entry of a context's table, as the header's inline functions do.
macro_rules! operate {
    ($object:expr, $name:ident($($argument:expr),*)) => {
        (*(*$object).context).ops.$name.map_or(-1, |call| call($object, $($argument),*))
    };
}

/// The end of a request. With a status other than 0, only `id` and `queue` mean anything.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Completion {
    pub id: u64,
    pub status: u32,
    pub queue: u32,
    pub length: usize,
}

/// A completion queue. Once it is armed, the next completion makes its descriptor readable.
pub struct Completions {
    verbs: &'static Verbs,
    queue: Arc<Owned<ibv_cq>>,
    channel: *mut ibv_comp_channel,
    descriptor: BorrowedFd<'static>,
    /// The completions that it holds.
    pub capacity: usize,
}

// SAFETY: the channel lives as long as the queue, and belongs to no thread.
unsafe impl Send for Completions {}

impl Completions {
    /// A queue of `size` entries, or as many as the device allows.
    pub fn new(device: &Device, size: usize) -> io::Result<Self> {
        let (verbs, context, capacity) =
            (device.verbs, device.context.get(), size.min(device.limits.max_cqe as usize));
        // SAFETY: each object is kept alive by what is made from it.
        unsafe {
            let owner = Owned::new(
                verbs.ibv_create_comp_channel(context),
                verbs.ibv_destroy_comp_channel,
                device.context.clone(),
            )?;
            let channel = owner.get();
            let descriptor = without_blocking((*channel).fd)?;
            let queue = Owned::new(
                verbs.ibv_create_cq(context, capacity as _, null_mut(), channel, 0),
                verbs.ibv_destroy_cq,
                owner,
            )?;
            Ok(Self { verbs, queue, channel, descriptor, capacity })
        }
    }

    /// Takes up to [`BATCH`] completions.
    #[inline]
    pub fn poll(&self) -> impl ExactSizeIterator<Item = Completion> + use<> {
        let mut taken = [MaybeUninit::<ibv_wc>::uninit(); BATCH];
        // SAFETY: there is room for that many.
        let count = unsafe { operate!(self.queue.get(), poll_cq(BATCH as _, taken.as_mut_ptr().cast())) };
        (0..count.max(0) as usize).map(move |at| {
            let one = taken[at].as_ptr();
            // SAFETY: the call filled these fields, and the length too if it succeeded.
            unsafe {
                let length = if (*one).status == IBV_WC_SUCCESS { (*one).byte_len as usize } else { 0 };
                Completion { id: (*one).wr_id, status: (*one).status, queue: (*one).qp_num, length }
            }
        })
    }

    /// Clears the descriptor, and has the next completion announced on it.
    pub fn arm(&self) {
        let (mut queue, mut context) = (null_mut(), null_mut());
        // SAFETY: the channel does not block, and each event is acknowledged once.
        unsafe {
            while self.verbs.ibv_get_cq_event(self.channel, &mut queue, &mut context) == 0 {
                self.verbs.ibv_ack_cq_events(queue, 1);
            }
            let _ = operate!(self.queue.get(), req_notify_cq(0));
        }
    }
}

impl AsFd for Completions {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor
    }
}

/// Registered memory that a request reads or writes.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Span {
    pub address: usize,
    pub length: usize,
    pub key: u32,
}

impl From<Span> for ibv_sge {
    fn from(span: Span) -> Self {
        Self { addr: span.address as u64, length: span.length as u32, lkey: span.key }
    }
}

/// Chains receives in batches, and hands each chain to `post`.
fn post_receives(
    buffers: impl Iterator<Item = (u64, Span)>,
    mut post: impl FnMut(*mut ibv_recv_wr) -> i32,
) -> io::Result<()> {
    let mut buffers = buffers.peekable();
    while buffers.peek().is_some() {
        let (mut chain, mut first) = ([(ibv_recv_wr::default(), ibv_sge::default()); BATCH], null_mut());
        for ((request, piece), (id, span)) in chain.iter_mut().zip(&mut buffers) {
            *piece = span.into();
            *request = ibv_recv_wr { wr_id: id, next: first, sg_list: piece, num_sge: 1 };
            first = request;
        }
        check(post(first))?;
    }
    Ok(())
}

/// Receive buffers for any number of queue pairs.
pub struct SharedQueue(Arc<Owned<ibv_srq>>);

impl SharedQueue {
    /// A queue for `size` buffers.
    pub fn new(device: &Device, size: usize) -> io::Result<Self> {
        let mut wanted = ibv_srq_init_attr::default();
        (wanted.attr.max_wr, wanted.attr.max_sge) = (size as u32, 1);
        let verbs = device.verbs;
        // SAFETY: the queue keeps its domain.
        unsafe {
            Owned::new(
                verbs.ibv_create_srq(device.domain.get(), &mut wanted),
                verbs.ibv_destroy_srq,
                device.domain.clone(),
            )
        }
        .map(Self)
    }

    /// # Safety
    /// Each span must stay registered and untouched until its completion, or the queue's end.
    pub unsafe fn post(&self, buffers: impl Iterator<Item = (u64, Span)>) -> io::Result<()> {
        // SAFETY: the chain lives during the call, and the caller vouches for the memory.
        post_receives(buffers, |chain| unsafe {
            operate!(self.0.get(), post_srq_recv(chain, &mut null_mut()))
        })
    }
}

/// What a site may set for every connection.
#[derive(Clone, Copy)]
pub struct Policy {
    /// `None` leaves it to the connection manager, or else is 0.
    pub service_level: Option<u8>,
    /// The same.
    pub traffic_class: Option<u8>,
    /// An acknowledgement is given 4 µs times 2 to this power.
    pub ack_timeout: u8,
    /// Of an unanswered packet.
    pub retries: u8,
    /// Of a packet for which the receiver has no buffer. 7 means for ever.
    pub not_ready_retries: u8,
    /// The code for the pause between those.
    pub not_ready_pause: u8,
}

impl Policy {
    pub(crate) fn mark(&self, path: &mut ibv_ah_attr) {
        path.sl = self.service_level.unwrap_or(path.sl);
        path.grh.traffic_class = self.traffic_class.unwrap_or(path.grh.traffic_class);
    }
}

/// The code for an MTU in bytes.
pub(crate) fn mtu_code(bytes: u32) -> u32 {
    bytes.clamp(256, 4096).ilog2() - 7
}

/// The way from one of our ports to another port.
#[derive(Clone, Copy)]
pub struct Route(ibv_ah_attr);

impl Route {
    /// From our GID with this index, to the peer's LID and GID.
    pub fn new(port: &Port, own_gid: u8, lid: u16, gid: [u8; 16], policy: &Policy) -> Self {
        let grh = ibv_global_route {
            dgid: ibv_gid { raw: gid },
            sgid_index: own_gid,
            hop_limit: 64,
            ..Default::default()
        };
        // Ethernet needs the global header, and so do some InfiniBand ports, such as virtual ones.
        let mut path =
            ibv_ah_attr { grh, dlid: lid, is_global: 1, port_num: port.number, ..Default::default() };
        policy.mark(&mut path);
        Self(path)
    }
}

/// Where datagrams go.
#[derive(Clone)]
pub struct Destination(Arc<Owned<ibv_ah>>, u32);

impl Destination {
    /// The queue pair with this number at the end of `route`.
    pub fn new(device: &Device, mut route: Route, queue: u32) -> io::Result<Self> {
        let verbs = device.verbs;
        // SAFETY: the handle keeps its domain.
        let handle = unsafe {
            Owned::new(
                verbs.ibv_create_ah(device.domain.get(), &mut route.0),
                verbs.ibv_destroy_ah,
                device.domain.clone(),
            )
        };
        Ok(Self(handle?, queue))
    }
}

/// What a request does.
#[derive(Clone, Copy)]
pub enum Operation {
    /// Sends the span. One that fits [`QueuePair::inline`] is copied during the call.
    Send,
    /// Fills the span from this address, with this key.
    Read(u64, u32),
    /// Writes nothing, which the peer's adapter acknowledges whatever its process is doing.
    Probe,
}

/// A request for a send queue.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Work {
    pub operation: Operation,
    pub span: Span,
    pub id: u64,
    /// Whether it gets a completion when it succeeds.
    pub signal: bool,
}

/// What the two ends of a reliable connection tell each other when they connect by hand.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct QpAttributes {
    pub route: Route,
    pub queue: u32,
    pub mtu: u32,
    pub reads: u8,
    /// The first packet's number, in both directions.
    pub sequence: u32,
}

/// A queue pair.
pub struct QueuePair {
    verbs: &'static Verbs,
    handle: Arc<Owned<ibv_qp>>,
    /// Its number.
    pub number: u32,
    /// The longest send that it copies, as granted. Omni-Path grants nothing, and ignores the flag.
    pub inline: usize,
}

impl QueuePair {
    /// Has room for `depth` sends, and as many receives unless they are shared.
    pub fn new(
        device: &Device,
        service: Service,
        completions: &Completions,
        shared: Option<&SharedQueue>,
        depth: usize,
    ) -> io::Result<Self> {
        let create = |inline: u32| {
            let own = u32::from(shared.is_none());
            let mut wanted = ibv_qp_init_attr {
                send_cq: completions.queue.get(),
                recv_cq: completions.queue.get(),
                srq: shared.map_or(null_mut(), |shared| shared.0.get()),
                cap: ibv_qp_cap {
                    max_send_wr: depth as u32,
                    max_recv_wr: own * depth as u32,
                    max_send_sge: 1,
                    max_recv_sge: own,
                    max_inline_data: inline,
                },
                qp_type: if service == Service::Reliable { IBV_QPT_RC } else { IBV_QPT_UD },
                ..Default::default()
            };
            let (verbs, parents) = (
                device.verbs,
                (device.domain.clone(), completions.queue.clone(), shared.map(|shared| shared.0.clone())),
            );
            // SAFETY: the pair keeps everything that it was made from.
            unsafe {
                let handle = Owned::new(
                    verbs.ibv_create_qp(device.domain.get(), &mut wanted),
                    verbs.ibv_destroy_qp,
                    parents,
                )?;
                let granted = wanted.cap;
                Ok(Self {
                    verbs,
                    number: (*handle.get()).qp_num,
                    handle,
                    inline: granted.max_inline_data.min(inline) as usize,
                })
            }
        };
        // No attribute says how much a device takes inline.
        INLINE_SIZES[1..]
            .iter()
            .fold(create(INLINE_SIZES[0]), |made, &inline| made.or_else(|_: io::Error| create(inline)))
    }

    pub(crate) fn modify(&self, mut attributes: ibv_qp_attr, mask: u32) -> io::Result<()> {
        // SAFETY: the attributes are plain data.
        check(unsafe {
            self.verbs.ibv_modify_qp(self.handle.get(), &mut attributes, (mask | IBV_QP_STATE) as _)
        })
    }

    fn enter(&self, state: ibv_qp_state, attributes: ibv_qp_attr, mask: u32) -> io::Result<()> {
        self.modify(ibv_qp_attr { qp_state: state, ..attributes }, mask)
    }

    /// Readies a datagram pair.
    pub fn listen(&self, port: &Port) -> io::Result<()> {
        let all = ibv_qp_attr {
            port_num: port.number,
            pkey_index: port.partition,
            qkey: DATAGRAM_KEY,
            ..Default::default()
        };
        self.enter(IBV_QPS_INIT, all, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        self.enter(IBV_QPS_RTR, all, 0)?;
        self.enter(IBV_QPS_RTS, all, IBV_QP_SQ_PSN)
    }

    /// Readies a reliable pair.
    pub fn connect(&self, terms: QpAttributes, port: &Port, policy: &Policy) -> io::Result<()> {
        let all = ibv_qp_attr {
            port_num: terms.route.0.port_num,
            pkey_index: port.partition,
            qp_access_flags: IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
            ah_attr: terms.route.0,
            path_mtu: mtu_code(terms.mtu),
            dest_qp_num: terms.queue,
            rq_psn: terms.sequence & 0xff_ffff,
            sq_psn: terms.sequence & 0xff_ffff,
            max_dest_rd_atomic: terms.reads,
            max_rd_atomic: terms.reads,
            min_rnr_timer: policy.not_ready_pause,
            timeout: policy.ack_timeout,
            retry_cnt: policy.retries,
            rnr_retry: policy.not_ready_retries,
            ..Default::default()
        };
        self.enter(IBV_QPS_INIT, all, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        let receiving =
            IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC;
        self.enter(IBV_QPS_RTR, all, receiving | IBV_QP_MIN_RNR_TIMER)?;
        self.enter(
            IBV_QPS_RTS,
            all,
            IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
        )
    }

    /// Ends every request with an error.
    pub fn halt(&self) {
        let _ = self.enter(IBV_QPS_ERR, ibv_qp_attr::default(), 0);
    }

    /// Posts at most [`BATCH`] requests with one call.
    ///
    /// # Safety
    /// Each span must stay registered, and unchanged or untouched, until a completion for it or a later request.
    pub unsafe fn post(&self, works: &[Work], to: Option<&Destination>) -> io::Result<()> {
        let (mut chain, mut first) = ([MaybeUninit::<(ibv_send_wr, ibv_sge)>::uninit(); BATCH], null_mut());
        for (place, work) in chain[..works.len()].iter_mut().zip(works).rev() {
            let (request, piece) = place.write((ibv_send_wr::default(), work.span.into()));
            (request.wr_id, request.next, request.sg_list) = (work.id, first, piece);
            request.num_sge = (work.span.length > 0).into();
            request.send_flags = if work.signal { IBV_SEND_SIGNALED } else { 0 };
            match work.operation {
                Operation::Send => {
                    request.opcode = IBV_WR_SEND;
                    if (1..=self.inline).contains(&work.span.length) {
                        request.send_flags |= IBV_SEND_INLINE;
                    }
                }
                Operation::Read(address, key) => {
                    request.opcode = IBV_WR_RDMA_READ;
                    (request.wr.rdma.remote_addr, request.wr.rdma.rkey) = (address, key);
                }
                Operation::Probe => request.opcode = IBV_WR_RDMA_WRITE,
            }
            if let Some(Destination(handle, queue)) = to {
                (request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey) =
                    (handle.get(), *queue, DATAGRAM_KEY);
            }
            first = request;
        }
        // SAFETY: the chain lives during the call, and the caller vouches for the memory.
        check(unsafe { operate!(self.handle.get(), post_send(first, &mut null_mut())) })
    }

    /// # Safety
    /// As for [`SharedQueue::post`].
    pub unsafe fn post_receives(&self, buffers: impl Iterator<Item = (u64, Span)>) -> io::Result<()> {
        // SAFETY: the chain lives during the call, and the caller vouches for the memory.
        post_receives(buffers, |chain| unsafe {
            operate!(self.handle.get(), post_recv(chain, &mut null_mut()))
        })
    }
}

impl Adapter for Device {
    fn ports(&self) -> Vec<Result<Port, String>> {
        self.query_ports()
    }

    fn offers(&self, service: Service) -> bool {
        match Completions::new(self, 2)
            .and_then(|completions| QueuePair::new(self, service, &completions, None, 1))
        {
            Ok(_) => true,
            // The memlock limit is no lack of the device's, and whoever uses it can say more about that.
            Err(error) => error.kind() == io::ErrorKind::OutOfMemory,
        }
    }
}
