//! The objects that callers hold, and the tables that those point to.

use crate::domain::{Domain, State};
use crate::endpoint::Session;
use crate::flags::{Error, Result};
use crate::sys::{fi_ops, fid};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// libfabric's part of an object, which begins with a `fid`, and then ours.
#[repr(C)]
pub struct Object<F, T> {
    pub public: F,
    pub own: T,
}

/// An entry of one of a domain's tables.
pub struct Member {
    pub domain: Arc<Domain>,
    pub index: usize,
}

impl<F, T> Object<F, T> {
    /// Gives the caller a new object.
    pub unsafe fn hand_out(self, class: u32, ops: *mut fi_ops, context: *mut c_void, place: *mut *mut F) {
        let object = Box::into_raw(Box::new(self));
        object.cast::<fid>().write(fid { fclass: class as usize, context, ops });
        place.write(object.cast());
    }

    #[inline(always)]
    pub unsafe fn own<'a, P>(object: *mut P) -> &'a T {
        &(*object.cast::<Self>()).own
    }

    pub unsafe fn free<P>(object: *mut P) {
        drop(Box::from_raw(object.cast::<Self>()));
    }
}

/// Lends the state of a member's domain, with its index.
#[inline(always)]
pub unsafe fn with_member<F, T>(object: *mut F, action: impl FnOnce(&mut State, usize) -> T) -> T {
    let Member { domain, index } = Object::<F, Member>::own(object);
    domain.with(|state| action(state, *index))
}

#[inline(always)]
pub unsafe fn with_session(
    endpoint: *mut crate::sys::fid_ep,
    action: impl FnOnce(&mut Session<'_>) -> Result,
) -> isize {
    status(with_member(endpoint, |state, index| action(&mut state.session(index)))) as isize
}

#[inline(always)]
pub fn status(result: Result) -> c_int {
    result.map_or_else(|Error(number)| -number, |()| 0)
}

pub extern "C" fn unsupported() -> isize {
    -Error::UNSUPPORTED.0 as isize
}

/// A pointer to a table with these calls, in which every other is unsupported.
macro_rules! table {
    ($type:ty { $($name:ident: $call:expr),* $(,)? }) => {{
        static TABLE: std::sync::LazyLock<$type> = std::sync::LazyLock::new(|| {
            const WORDS: usize = size_of::<$type>() / size_of::<usize>();
            let filling = [$crate::calls::object::unsupported as extern "C" fn() -> isize; WORDS];
            // SAFETY: a table is its size and then functions, and C lets a function ignore its arguments.
            let mut table = unsafe { std::mem::transmute::<[extern "C" fn() -> isize; WORDS], $type>(filling) };
            table.size = size_of::<$type>();
            $(table.$name = Some($call);)*
            table
        });
        (&raw const *TABLE).cast_mut()
    }};
}
pub(super) use table;

/// Makes a member of a domain, whose entry `insert` adds.
pub unsafe fn join(domain: *mut crate::sys::fid_domain, insert: impl FnOnce(&mut State) -> usize) -> Member {
    let domain = Object::<crate::sys::fid_domain, Arc<Domain>>::own(domain).clone();
    Member { index: domain.with(insert), domain }
}

/// Frees a member, unless `remove` refuses to take its entry out.
pub unsafe fn leave<F>(object: *mut fid, remove: impl FnOnce(&mut State, usize) -> Result) -> c_int {
    status(with_member(object.cast::<F>(), remove).map(|()| Object::<F, Member>::free(object)))
}
