//! Wrappers around modules, which pass on every call that they do not override.

use crate::btl::{self, Address, Fault, Header, Key, Limits, Put, Sent, SharedMemory, Sink};
use crate::mtl::{self, Activity, Bounds, Claimed, Envelope, Event};
use crate::{Card, PeerId};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

/// Defines a trait with the methods of a contract, each of which passes the call on, and the module made of it.
macro_rules! forwarding {
    (
        $(#[$doc:meta])* $name:ident: $module:path as $wrapper:ident
        reading { $($read:ident($($a:ident: $a_type:ty),*) -> $a_result:ty;)* }
        changing { $($(#[$b_meta:meta])* $change:ident($($b:ident: $b_type:ty),*) -> $b_result:ty;)* }
        unsafe { $($(#[$c_meta:meta])* $risk:ident($($c:ident: $c_type:ty),*) -> $c_result:ty;)* }
    ) => {
        $(#[$doc])*
        #[allow(missing_docs, clippy::missing_safety_doc, reason = "the methods are those of the contract")]
        pub trait $name: Send + Sized + 'static {
            /// The module inside.
            fn inner(&self) -> &dyn $module;
            /// The same, to change.
            fn inner_mut(&mut self) -> &mut dyn $module;
            /// The wrapper as a module.
            fn into_module(self) -> Box<dyn $module> {
                Box::new($wrapper(self))
            }
            $(fn $read(&self, $($a: $a_type),*) -> $a_result { self.inner().$read($($a),*) })*
            $($(#[$b_meta])* fn $change(&mut self, $($b: $b_type),*) -> $b_result { self.inner_mut().$change($($b),*) })*
            $($(#[$c_meta])* unsafe fn $risk(&mut self, $($c: $c_type),*) -> $c_result {
                // SAFETY: the promise is the same.
                unsafe { self.inner_mut().$risk($($c),*) }
            })*
        }

        struct $wrapper<T>(T);

        impl<T: $name> $module for $wrapper<T> {
            $(fn $read(&self, $($a: $a_type),*) -> $a_result { self.0.$read($($a),*) })*
            $(fn $change(&mut self, $($b: $b_type),*) -> $b_result { self.0.$change($($b),*) })*
            $(unsafe fn $risk(&mut self, $($c: $c_type),*) -> $c_result {
                // SAFETY: the promise is the same.
                unsafe { self.0.$risk($($c),*) }
            })*
        }
    };
}

forwarding! {
    /// A wrapper around a [`btl::Module`], whose contract it keeps.
    Frames: btl::Module as WrappedFrames
    reading {
        card() -> Card;
        is_answering(peer: PeerId) -> bool;
        rail_in_use(peer: PeerId) -> Option<usize>;
        limits(peer: PeerId) -> Limits;
        descriptor() -> Option<BorrowedFd<'_>>;
        service_descriptor() -> Option<BorrowedFd<'_>>;
    }
    changing {
        start(own: &Address) -> Result<(), Fault>;
        connect(peer: PeerId, address: &Address, card: &Card) -> ();
        piece(peer: PeerId, length: usize) -> usize;
        has_room(peer: PeerId, length: usize) -> bool;
        send(peer: PeerId, header: &Header, payload: &[u8]) -> Sent;
        poll(sink: &mut dyn Sink) -> bool;
        flush() -> bool;
        arm() -> bool;
        disarm() -> ();
        service(sink: &mut dyn Sink) -> ();
        revoke(key: &Key) -> bool;
        deregister(key: &Key) -> ();
        can_get(peer: PeerId) -> bool;
        put(peer: PeerId, key: &Key, from: &[u8]) -> Put;
        #[doc(hidden)] share(peer: PeerId, file: BorrowedFd<'_>, key: u64) -> io::Result<()>;
        #[doc(hidden)] attach(key: u64) -> io::Result<SharedMemory>;
        #[doc(hidden)] listen_for_wakeups() -> io::Result<Option<OwnedFd>>;
        #[doc(hidden)] wake_helper(peer: PeerId) -> ();
        #[doc(hidden)] take_back(peer: PeerId) -> Vec<(Header, Vec<u8>)>;
        quiesce(peer: PeerId) -> ();
    }
    unsafe {
        post(peer: PeerId, header: &Header, payload: &[u8], token: u64) -> Sent;
        register(peer: PeerId, buffer: *mut [u8]) -> Option<Key>;
        #[doc(hidden)] allow_put(key: &Key) -> ();
        get(peer: PeerId, key: &Key, offset: usize, into: *mut [u8]) -> bool;
    }
}

forwarding! {
    /// A wrapper around an [`mtl::Module`], whose contract it keeps.
    Matcher: mtl::Module as WrappedMatcher
    reading {
        card() -> Card;
        bounds() -> Bounds;
    }
    changing {
        start(own: &Address) -> Result<(), Fault>;
        connect(peer: PeerId, address: &Address, card: &Card) -> ();
        cancel(token: u64) -> ();
        claim(peer: Option<PeerId>, context: Option<u32>) -> Option<Claimed>;
        poll(events: &mut Vec<Event>) -> Activity;
        wake() -> ();
        flush() -> bool;
        quiesce(peer: PeerId, events: &mut Vec<Event>) -> ();
    }
    unsafe {
        send(peer: PeerId, envelope: Envelope, bytes: *const [u8], synchronous: bool, token: u64) -> bool;
        receive(peer: PeerId, context: u32, tag: Option<i32>, into: *mut [u8], token: u64) -> bool;
        receive_claimed(handle: u64, into: *mut [u8], token: u64) -> bool;
    }
}

/// The two required methods, for a wrapper that keeps its module in the field `inner`.
#[macro_export]
macro_rules! inner {
    ($module:path) => {
        fn inner(&self) -> &dyn $module {
            &*self.inner
        }

        fn inner_mut(&mut self) -> &mut dyn $module {
            &mut *self.inner
        }
    };
}
