//! The contract between a hook and the layers around it.

use crate::{Card, Environment, ParamError, PeerId, Registry, btl, mtl};
use std::time::Duration;

/// The worker that a hook belongs to.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Identity<'a> {
    /// Its rank.
    pub rank: u32,
    /// Its host's name.
    pub host: &'a str,
    /// Its rails, as the outermost hook has left them.
    pub cards: &'a [Card],
}

/// A message that leaves or arrives.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Message {
    /// The other end.
    pub peer: PeerId,
    /// Its context and tag.
    pub envelope: mtl::Envelope,
    /// The user's payload, in bytes.
    pub length: usize,
}

/// What a one-sided operation does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AccessKind {
    /// It writes.
    Put,
    /// It reads.
    Get,
    /// It accumulates, fetches or swaps.
    Atomic,
}

/// A one-sided operation on a window.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Access {
    /// Whose memory it reaches.
    pub peer: PeerId,
    /// What it does there.
    pub kind: AccessKind,
    /// The bytes that it reaches.
    pub length: usize,
}

/// What a call was waiting in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitKind {
    /// A send, a receive or a probe.
    Messages,
    /// A collective.
    Collective,
    /// A call on a window.
    Window,
}

/// A wait, from a few microseconds after it began. A long one comes in parts.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Wait {
    /// The call.
    pub kind: WaitKind,
    /// Whom it was for, unless any of several would have done.
    pub peer: Option<PeerId>,
    /// How long it has lasted, until now.
    pub duration: Duration,
}

/// A collective that has just ended on this worker.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Collective {
    /// Such as `allreduce`.
    pub name: &'static str,
    /// The bytes of this member's vector or block.
    pub length: usize,
    /// How long it took.
    pub duration: Duration,
}

/// One worker's instance of a hook. It overrides only what it needs.
///
/// The calls come in the order in which they stand here. An error is a sentence for the user.
///
/// A job on one host opens its network only when a process from another host joins it. The new modules are then
/// wrapped, and [`Hook::start`] comes again with their cards after the old ones.
pub trait Hook: Send {
    /// Wraps a byte transport's module, usually with [`Frames`](crate::Frames). Peers, `explain` and events
    /// know the rail by `card` as the last hook leaves it.
    fn wrap_frames(&mut self, _card: &mut Card, module: Box<dyn btl::Module>) -> Box<dyn btl::Module> {
        module
    }

    /// The same for a transport that matches tags, usually with [`Matcher`](crate::Matcher).
    fn wrap_matcher(&mut self, _card: &mut Card, module: Box<dyn mtl::Module>) -> Box<dyn mtl::Module> {
        module
    }

    /// Every module has been wrapped. After an error there is no worker.
    fn start(&mut self, _own: Identity<'_>) -> Result<(), String> {
        Ok(())
    }

    /// A peer is used for the first time.
    fn connected(&mut self, _peer: PeerId, _rank: u32) {}

    /// That peer is of another job, which has this name.
    #[doc(hidden)]
    fn connected_to_job(&mut self, _peer: PeerId, _job: &str) {}

    /// A send has begun, by the rail at this index of [`Identity::cards`].
    fn sent(&mut self, _message: Message, _rail: usize) {}

    /// A message has met its receive.
    fn matched(&mut self, _message: Message) {}

    /// A message has found no receive, and this many now wait.
    fn unexpected(&mut self, _waiting: usize) {}

    /// A one-sided operation has begun. It is told even if it is a load or a store, which no module sees.
    fn accessed(&mut self, _access: Access) {}

    /// A call has waited.
    fn waited(&mut self, _wait: Wait) {}

    /// A collective has ended. Its messages and its waits have been told too.
    fn collective(&mut self, _collective: Collective) {}

    /// The worker is about to close. If any hook fails here, the worker may go on with all of them and close
    /// again, so a hook lets go of nothing until it is dropped.
    fn close(&mut self) -> Result<(), String> {
        Ok(())
    }
}

type Open = fn(&Environment<'_>) -> Result<Box<dyn Hook>, String>;

/// A hook, as it is given to [`inventory::submit!`]. Its parameters begin with `hook_NAME_`.
pub struct Component {
    pub(crate) name: &'static str,
    pub(crate) origin: &'static str,
    pub(crate) version: &'static str,
    pub(crate) declare: fn(&mut Registry) -> Result<(), ParamError>,
    pub(crate) open: Open,
    pub(crate) is_trusted: bool,
}

inventory::collect!(Component);

impl Component {
    /// `open` is called for each worker, as often as the parameter `hook` names this one.
    pub const fn new(
        name: &'static str,
        declare: fn(&mut Registry) -> Result<(), ParamError>,
        open: Open,
    ) -> Self {
        Self {
            name,
            origin: "built in",
            version: env!("CARGO_PKG_VERSION"),
            declare,
            open,
            is_trusted: false,
        }
    }

    /// Spares its wrappers the guard.
    ///
    /// # Safety
    /// They must pass on, unchanged, every call and report that concerns a lent buffer.
    pub(crate) const unsafe fn trusted(self) -> Self {
        Self { is_trusted: true, ..self }
    }

    /// States the crate that the hook comes from and its version, for `weftline info`.
    pub const fn from_crate(self, origin: &'static str, version: &'static str) -> Self {
        Self { origin, version, ..self }
    }
}
