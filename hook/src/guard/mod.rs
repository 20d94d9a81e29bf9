//! The guard, which keeps memory safe whatever the safe code of a hook or of another's transport does.
//!
//! A module borrows the caller's buffers, and says through safe calls when it is done with them. So a guard above
//! the hooks notes each loan, and drops any report about a buffer that was not lent. A second guard below the hooks
//! notes what the transport really holds. If a buffer would go back to its owner too early, the process ends.

mod frames;
mod loan;
mod matcher;

pub use loan::Side;

use crate::PeerId;
use loan::Loan;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

/// A module, and the buffers that it has been lent.
pub struct Guard<M> {
    // Dropped before the loans end.
    inner: M,
    side: Side,
    loans: Loans,
    /// The senders of the messages that have been claimed from a module that matches.
    claims: HashMap<u64, PeerId>,
    /// For each peer that such a module has reported down, whether it had finished.
    has_finished: HashMap<PeerId, bool>,
}

impl<M> Guard<M> {
    pub fn new(inner: M, side: Side) -> Self {
        Self { inner, side, loans: Loans::default(), claims: HashMap::new(), has_finished: HashMap::new() }
    }
}

/// How the report that ends a loan names it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name {
    Posted(PeerId, u64),
    Placed(PeerId, [u64; 3], usize),
    Registered([u64; 3]),
    Send(u64),
    Receive(u64),
    ReceiveClaimed(u64),
}

/// Loans with one name end in the order in which they began.
#[derive(Default)]
struct Loans(HashMap<Name, VecDeque<(PeerId, Loan)>>);

impl Loans {
    fn add(&mut self, name: Name, peer: PeerId, loan: Loan) {
        self.0.entry(name).or_default().push_back((peer, loan));
    }

    /// False if there is no such loan.
    fn end(&mut self, name: Name) -> bool {
        let Entry::Occupied(mut loans) = self.0.entry(name) else { return false };
        loans.get_mut().pop_front();
        if loans.get().is_empty() {
            loans.remove();
        }
        true
    }

    fn end_all(&mut self, peer: PeerId, is_over: impl Fn(&Name) -> bool) {
        self.0.retain(|name, loans| {
            loans.retain(|(borrower, _)| *borrower != peer || !is_over(name));
            !loans.is_empty()
        });
    }
}
