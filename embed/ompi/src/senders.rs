//! Who may send on a context: the remote group of its communicator.

use crate::state::{ANY_PEER, Callbacks, with};
use std::ffi::CString;
use weftline::raw::{Engine, Member, Membership, PeerId, Roster};

pub fn membership(callbacks: Callbacks) -> Membership {
    Box::new(move |context, worker| {
        let job = CString::new(&*worker.job).unwrap_or_default();
        // SAFETY: the name outlives the call, which only reads Open MPI's tables.
        unsafe { (callbacks.is_sender)(context, job.as_ptr(), worker.rank) }
    })
}

pub struct Communicators;

impl Roster for Communicators {
    fn with_engine<T>(&mut self, action: impl FnOnce(&mut Engine) -> T) -> Option<T> {
        with(|plugin| action(plugin.engine()))
    }

    fn member(&mut self, context: u32, index: u32) -> Member {
        let Some(sender) = with(|plugin| plugin.callbacks.sender) else { return Member::Unwatchable };
        let mut peer = ANY_PEER;
        // SAFETY: no lock is held.
        match unsafe { sender(context, index, &mut peer) } {
            false => Member::End,
            true if peer == ANY_PEER => Member::Unwatchable,
            true => Member::Peer(PeerId(peer)),
        }
    }
}
