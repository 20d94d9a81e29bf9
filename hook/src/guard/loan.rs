//! One lent buffer, which the two guards share.
//!
//! It passes between them on the thread's side, since any hook could alter or misdirect what passes through it.

use crate::btl::Placement;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::sync::{Arc, Weak};

type Addresses = Range<usize>;

thread_local! {
    /// The buffer of the call that is on its way down through the hooks.
    static LENDING: RefCell<Option<Arc<Addresses>>> = const { RefCell::new(None) };
    /// The last placement that was handed down.
    static PLACING: Cell<Weak<Addresses>> = const { Cell::new(Weak::new()) };
}

/// Where a guard stands.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// Above the hooks.
    Lender,
    /// Below them, around the transport.
    Borrower,
}

/// The lender's must outlive the borrower's.
pub struct Loan {
    /// `None` for a hook's own buffer, which its own unsafe code vouches for.
    memory: Option<Arc<Addresses>>,
    side: Side,
}

fn addresses(memory: *const [u8]) -> Addresses {
    memory.addr()..memory.addr().saturating_add(memory.len())
}

impl Side {
    /// Makes a call that lends `memory`.
    pub(super) fn lend<T>(self, memory: *const [u8], call: impl FnOnce() -> T) -> (T, Loan) {
        if self == Self::Borrower {
            let lent = LENDING.with_borrow(Clone::clone).filter(|lent| lent.contains(&memory.addr()));
            return (call(), Loan { memory: lent, side: self });
        }
        let outer = LENDING.replace(Some(Arc::new(addresses(memory))));
        let result = call();
        (result, Loan { memory: LENDING.replace(outer), side: self })
    }

    /// Passes down a placement for `length` bytes. `None` if it is too short, or is not the one just given.
    pub(super) fn place(self, placement: Placement, length: usize) -> Option<Loan> {
        let wanted = addresses(std::ptr::slice_from_raw_parts(placement.as_ptr(), length));
        let memory = match self {
            _ if !placement.holds(length) => return None,
            Self::Lender => Some(Arc::new(wanted)).inspect(|lent| PLACING.set(Arc::downgrade(lent))),
            Self::Borrower if placement.length().is_none() => None,
            Self::Borrower => Some(PLACING.take().upgrade().filter(|lent| **lent == wanted)?),
        };
        Some(Loan { memory, side: self })
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let is_shared = self.memory.take().is_some_and(|memory| Arc::into_inner(memory).is_none());
        // Unwinding would free the buffer.
        if is_shared && self.side == Side::Lender {
            eprintln!(
                "weftline: a hook has given back a buffer that its transport is still using\n  \
                 remove that hook from the parameter hook, or make it forward every call and completion that releases a buffer"
            );
            std::process::abort();
        }
    }
}
