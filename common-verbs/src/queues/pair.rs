//! Queue pairs, and the requests that they send.

use super::receives::post_receives;
use super::{BATCH, Completions, Destination, Policy, Route, SharedQueue, Span, mtu_code};
use crate::rules::{Adapter, Service};
use crate::sys::verbs::*;
use crate::sys::{Owned, check};
use crate::{Device, Port};
use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Arc;

const DATAGRAM_KEY: u32 = 0x5746_544c;
const INLINE_SIZES: [u32; 3] = [128, 64, 0];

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
