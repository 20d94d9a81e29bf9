//! One reliable datagram endpoint, with its domain, completion queue and address vector.

use crate::objects::{call, own};
use crate::provider::Info;
use crate::region::{Region, Registrations, descriptor};
use crate::sys::*;
use crate::{Error, Traits};
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use weftline_opal::Reach;
use weftline_opal::foreign::Owned;
use weftline_opal::foreign::text;
use weftline_opal::memory::{Access, Slots};

const ANY_PEER: u64 = u64::MAX;
/// No provider's address is longer.
const LONGEST_NAME: usize = 256;

/// Address space for what a receive has no room for. It takes memory only while it holds some.
const SPILL: usize = 4 << 30;

/// Something that ends in a [`Completion`].
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Operation<'a> {
    Send(*const [u8], Option<&'a Region>),
    Receive(*mut [u8], Option<&'a Region>),
    Read {
        into: *mut [u8],
        region: &'a Region,
        address: u64,
        key: u64,
    },
    SendTagged {
        bytes: *const [u8],
        tag: u64,
        data: u64,
    },
    ReceiveTagged {
        into: *mut [u8],
        tag: u64,
        ignore: u64,
    },
    /// Takes the first message that matches out of matching.
    Claim {
        tag: u64,
        ignore: u64,
    },
    /// Receives the message that was claimed under the same number.
    ReceiveClaimed {
        into: *mut [u8],
        tag: u64,
    },
}

/// How an operation ended.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Completion {
    pub length: usize,
    /// What did not fit. Some providers count it in the length too.
    pub overflow: usize,
    pub tag: u64,
    pub data: u64,
    pub error: Option<Error>,
}

/// The provider may use the first part while it has the operation.
#[derive(Default)]
#[repr(C)]
struct Context(fi_context2, usize);

/// A provider for shared memory reaches the endpoints of its own process directly, and crashes if one has
/// closed. So they all close with the last.
type Neighbours = Mutex<Vec<Arc<Owned<fid_ep>>>>;

fn join_neighbours(handle: &Arc<Owned<fid_ep>>) -> Arc<Neighbours> {
    static CURRENT: Mutex<Weak<Neighbours>> = Mutex::new(Weak::new());
    let mut current = CURRENT.lock().unwrap_or_else(PoisonError::into_inner);
    let neighbours = current.upgrade().unwrap_or_default();
    *current = Arc::downgrade(&neighbours);
    neighbours.lock().unwrap_or_else(PoisonError::into_inner).push(handle.clone());
    neighbours
}

pub struct Endpoint {
    /// `None` once it has been shut. The provider has then let go of every buffer.
    handle: Option<Arc<Owned<fid_ep>>>,
    pub registrations: Registrations,
    _neighbours: Option<Arc<Neighbours>>,
    /// The providers that match in software misreport a truncated message, or stop after it. They are never
    /// shown one, since each receive continues here.
    spill: Option<Slots>,
    completions: Arc<Owned<fid_cq>>,
    /// `efa` aborts the process on an error that belongs to no operation, unless it has a queue for those.
    errors: Option<Arc<Owned<fid_eq>>>,
    addresses: Arc<Owned<fid_av>>,
    domain: Arc<Owned<fid_domain>>,
    #[expect(clippy::vec_box, reason = "the provider has their addresses")]
    contexts: Vec<Box<UnsafeCell<Context>>>,
    pub name: Vec<u8>,
    pub traits: Traits,
    _info: Info,
}

// SAFETY: the domain was opened for use by one thread at a time, whichever that is.
unsafe impl Send for Endpoint {}

impl Endpoint {
    pub fn open(traits: Traits, info: Info, reach: &Reach) -> io::Result<Self> {
        let Info(library, described) = info;
        // SAFETY: the description is the library's.
        let is_tagged = unsafe { (*described).caps } & u64::from(FI_TAGGED) != 0;
        if is_tagged && traits.provider.ends_with("ofi_rxm") && !matches!(reach, Reach::Ip { .. }) {
            crate::variables::avoid_segments();
        }
        let mut queue = fi_cq_attr { format: FI_CQ_FORMAT_TAGGED, ..Default::default() };
        let (mut name, mut length) = (vec![0; LONGEST_NAME], LONGEST_NAME);
        // SAFETY: each call is given what an earlier one made, in the order of fi_endpoint(3).
        unsafe {
            let mut vector = fi_av_attr { type_: (*(*described).domain_attr).av_type, ..Default::default() };
            let fabric = own((), |new| {
                Error::check(library.fi_fabric((*described).fabric_attr, new, null_mut()) as isize)
            })?;
            let domain =
                own(fabric.clone(), |new| call!(fabric.get(), ops => domain(described, new, null_mut())))?;
            let completions =
                own(domain.clone(), |new| call!(domain.get(), ops => cq_open(&mut queue, new, null_mut())))?;
            let addresses =
                own(domain.clone(), |new| call!(domain.get(), ops => av_open(&mut vector, new, null_mut())))?;
            let open_errors =
                |new| call!(fabric.get(), ops => eq_open(&mut fi_eq_attr::default(), new, null_mut()));
            let errors = (traits.core() == "efa").then(|| own(fabric.clone(), open_errors)).transpose()?;
            let parents = (completions.clone(), addresses.clone(), errors.clone());
            let handle =
                own(parents, |new| call!(domain.get(), ops => endpoint(described, new, null_mut())))?;
            call!(handle.get(), fid.ops => bind(addresses.get().cast(), 0))?;
            call!(handle.get(), fid.ops => bind(completions.get().cast(), (FI_TRANSMIT | FI_RECV).into()))?;
            if let Some(errors) = &errors {
                call!(handle.get(), fid.ops => bind(errors.get().cast(), 0))?;
            }
            call!(handle.get(), fid.ops => control(FI_ENABLE as _, null_mut()))?;
            call!(handle.get(), cm => getname(name.as_mut_ptr().cast(), &mut length))?;
            name.truncate(length);
            let may_spill =
                is_tagged && (*(*described).rx_attr).iov_limit > 1 && !matches!(reach, Reach::Fabric(_));
            Ok(Self {
                _neighbours: (*reach == Reach::Host).then(|| join_neighbours(&handle)),
                spill: may_spill.then(|| Slots::new(1, SPILL).ok()).flatten(),
                handle: Some(handle),
                registrations: Registrations::default(),
                completions,
                errors,
                addresses,
                domain,
                contexts: Vec::new(),
                name,
                traits,
                _info: info,
            })
        }
    }

    fn get(&self) -> Result<*mut fid_ep, Error> {
        self.handle.as_ref().map(|handle| handle.get()).ok_or(Error(libc::ESHUTDOWN))
    }

    pub fn empty_spill(&mut self) {
        self.spill.iter_mut().for_each(Slots::discard);
    }

    pub fn shut(&mut self) {
        // `cxi` will not close an endpoint before the registrations that are bound to it.
        if self.traits.memory_mode & FI_MR_ENDPOINT != 0 {
            self.registrations.close_all();
        }
        self.handle = None;
    }

    /// Gives the provider's number for a peer's name.
    pub fn learn(&mut self, name: &[u8]) -> Result<u64, Error> {
        // The provider reads as much as its format has, or up to a zero.
        let (mut padded, mut number) = ([0_u64; LONGEST_NAME / 8 + 1], ANY_PEER);
        let room = &mut zerocopy::IntoBytes::as_mut_bytes(&mut padded[..])[..LONGEST_NAME];
        room.get_mut(..name.len()).ok_or(Error(libc::EINVAL))?.copy_from_slice(name);
        // SAFETY: there is one name, and a place for one number.
        let count = unsafe {
            call!(self.addresses.get(), ops => insert(padded.as_ptr().cast(), 1, &mut number, 0, null_mut()))
        }?;
        if count == 1 { Ok(number) } else { Err(Error(libc::EADDRNOTAVAIL)) }
    }

    /// Whether the buffers of sends and receives have to be registered.
    pub fn needs_regions(&self) -> bool {
        self.traits.memory_mode & FI_MR_LOCAL != 0
    }

    /// Registers memory for one side of a read, or else for messages.
    pub fn register(&mut self, memory: Range<usize>, access: Option<Access>) -> io::Result<Region> {
        self.registrations.close_unused();
        let access = match access {
            Some(Access::Lend) => FI_REMOTE_READ,
            Some(Access::Fill) => FI_READ,
            None => FI_SEND | FI_RECV,
        };
        let (mode, start) = (self.traits.memory_mode, std::ptr::with_exposed_provenance(memory.start));
        let key = weftline_opal::random()? as u64 >> (65 - 8 * self.traits.key_bytes.clamp(1, 8));
        // SAFETY: nothing is touched through a region except by the operations that are given it or its key.
        unsafe {
            let handle: Arc<Owned<fid_mr>> = own(
                self.domain.clone(),
                |new| call!(self.domain.get(), mr => reg(start, memory.len(), access.into(), 0, key, 0, new, null_mut())),
            )?;
            if mode & FI_MR_ENDPOINT != 0 {
                let endpoint = self.get()?;
                call!(handle.get(), fid.ops => bind(endpoint.cast(), 0))?;
                call!(handle.get(), fid.ops => control(FI_ENABLE as _, null_mut()))?;
            }
            Ok(self.registrations.add(handle, if mode & FI_MR_VIRT_ADDR == 0 { memory.start } else { 0 }))
        }
    }

    /// Sends a copy, perhaps with a tag and data. There is no completion.
    #[inline]
    pub fn inject(&mut self, to: u64, bytes: &[u8], tagged: Option<(u64, u64)>) -> Result<usize, Error> {
        let (endpoint, start) = (self.get()?, bytes.as_ptr().cast());
        assert!(bytes.len() <= self.traits.largest_inject);
        // SAFETY: the provider has finished with the bytes when it returns.
        unsafe {
            match tagged {
                None => call!(endpoint, msg => inject(start, bytes.len(), to)),
                Some((tag, data)) => call!(endpoint, tagged => injectdata(start, bytes.len(), data, to, tag)),
            }
        }
    }

    #[inline]
    fn context(&mut self, number: usize) -> *mut c_void {
        while self.contexts.len() <= number {
            self.contexts.push(Box::new(Context(Default::default(), self.contexts.len()).into()));
        }
        self.contexts[number].get().cast()
    }

    /// # Safety
    /// No other operation may have this number. Its memory and region must stay until it has ended or the
    /// endpoint is shut.
    #[inline]
    pub unsafe fn start(
        &mut self,
        number: usize,
        peer: u64,
        operation: Operation<'_>,
    ) -> Result<usize, Error> {
        let (endpoint, context) = (self.get()?, self.context(number));
        let piece = |bytes: *mut [u8]| iovec { iov_base: bytes.cast(), iov_len: bytes.len() };
        let (spill, count) =
            self.spill.as_ref().map_or((iovec::default(), 1), |spill| (piece(spill.get(0)), 2));
        // SAFETY: the caller vouches for the memory, and the context stays where it is.
        unsafe {
            let claim = |into: &[iovec], tag, ignore, flags: u32| {
                let message = fi_msg_tagged {
                    msg_iov: into.as_ptr(),
                    iov_count: into.len(),
                    addr: ANY_PEER,
                    tag,
                    ignore,
                    context,
                    ..Default::default()
                };
                call!(endpoint, tagged => recvmsg(&message, FI_CLAIM | u64::from(FI_COMPLETION | flags)))
            };
            match operation {
                Operation::Send(bytes, region) => {
                    call!(endpoint, msg => send(bytes.cast(), bytes.len(), descriptor(region), peer, context))
                }
                Operation::Receive(into, region) => {
                    call!(endpoint, msg => recv(into.cast(), into.len(), descriptor(region), ANY_PEER, context))
                }
                Operation::Read { into, region, address, key } => {
                    call!(endpoint, rma => read(into.cast(), into.len(), descriptor(Some(region)), peer, address, key, context))
                }
                Operation::SendTagged { bytes, tag, data } => {
                    call!(endpoint, tagged => senddata(bytes.cast(), bytes.len(), null_mut(), data, peer, tag, context))
                }
                // `opx` has no vectored receive.
                Operation::ReceiveTagged { into, tag, ignore } if count == 1 => {
                    call!(endpoint, tagged => recv(into.cast(), into.len(), null_mut(), ANY_PEER, tag, ignore, context))
                }
                Operation::ReceiveTagged { into, tag, ignore } => {
                    call!(endpoint, tagged => recvv([piece(into), spill].as_ptr(), null_mut(), count, ANY_PEER, tag, ignore, context))
                }
                Operation::Claim { tag, ignore } => claim(&[], tag, ignore, FI_PEEK),
                Operation::ReceiveClaimed { into, tag } => claim(&[piece(into), spill][..count], tag, 0, 0),
            }
        }
    }

    /// The next error that belongs to no operation.
    pub fn take_error(&mut self) -> Option<Error> {
        let (errors, mut entry) = (self.errors.as_ref()?.get(), fi_eq_err_entry::default());
        // SAFETY: the call fills the entry.
        let length = unsafe { call!(errors, ops => readerr(&mut entry, 0)) }.ok()?;
        (length > 0).then(|| Error(entry.err.abs()))
    }

    /// Asks that an operation end early. It still has a completion.
    pub fn cancel(&mut self, number: usize) {
        let context = self.context(number);
        // SAFETY: the provider only compares the context with those that it has.
        let _ = self.get().and_then(|endpoint| unsafe { call!(endpoint, ops => cancel(context)) });
    }

    /// Lets the provider work, and adds what has ended. The failure of an injected message has no number.
    /// Gives the provider's own code and words for an error.
    #[inline]
    pub fn poll(&mut self, ended: &mut Vec<(Option<usize>, Completion)>) -> Option<(i32, String)> {
        let (queue, mut entries) = (
            self.handle.as_ref().map(|_| self.completions.get())?,
            [const { MaybeUninit::<fi_cq_tagged_entry>::uninit() }; 64],
        );
        // SAFETY: the provider fills as many entries as it says, and each context is null or one of ours.
        unsafe {
            let number = |context: *mut c_void| (!context.is_null()).then(|| (*context.cast::<Context>()).1);
            match call!(queue, ops => read(entries.as_mut_ptr().cast(), entries.len())) {
                Ok(count) => {
                    ended.extend(entries[..count].iter().map(|entry| entry.assume_init_ref()).map(|entry| {
                        (
                            number(entry.op_context),
                            Completion {
                                length: entry.len,
                                tag: entry.tag,
                                data: entry.data,
                                overflow: 0,
                                error: None,
                            },
                        )
                    }))
                }
                Err(error) if error.0 == FI_EAVAIL as i32 => {
                    // Later releases have more fields, which they must leave alone for a caller of our version.
                    let mut entry = fi_cq_err_entry::default();
                    call!(queue, ops => readerr(&mut entry, 0)).ok()?;
                    let error = Error(entry.err.abs());
                    ended.push((
                        number(entry.op_context),
                        Completion {
                            length: entry.len,
                            overflow: entry.olen,
                            tag: entry.tag,
                            data: entry.data,
                            error: Some(error),
                        },
                    ));
                    if ![Error::CANCELLED, Error::NO_MESSAGE, Error::TRUNCATED].contains(&error) {
                        let words = (*(*queue).ops).strerror.map_or(null(), |words| {
                            words(queue, entry.prov_errno, entry.err_data, null_mut(), 0)
                        });
                        return Some((error.0, format!("{error} ({})", text(words))));
                    }
                }
                Err(_) => {}
            }
        }
        None
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.shut();
    }
}
