//! Registered memory.
//!
//! Any thread may drop a region, but only one at a time may call the provider. So the endpoint owns the registrations, and
//! closes those whose regions are gone.

use crate::sys::fid_mr;
use slab::Slab;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError};
use weftline_opal::foreign::Owned;

/// Registered memory.
pub struct Region {
    number: usize,
    dropped: Arc<Mutex<Vec<usize>>>,
    /// The address that peers know as 0.
    origin: usize,
    key: u64,
    descriptor: usize,
}

impl Region {
    /// The address and the key by which a peer reads from `start`.
    pub fn remote(&self, start: usize) -> (u64, u64) {
        ((start - self.origin) as u64, self.key)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.dropped.lock().unwrap_or_else(PoisonError::into_inner).push(self.number);
    }
}

pub fn descriptor(region: Option<&Region>) -> *mut c_void {
    region.map_or(null_mut(), |region| std::ptr::with_exposed_provenance_mut(region.descriptor))
}

/// Those of one endpoint.
#[derive(Default)]
pub struct Registrations {
    handles: Slab<Option<Arc<Owned<fid_mr>>>>,
    dropped: Arc<Mutex<Vec<usize>>>,
}

impl Registrations {
    /// # Safety
    /// The registration must be enabled, since its key may change until then.
    pub unsafe fn add(&mut self, handle: Arc<Owned<fid_mr>>, origin: usize) -> Region {
        // SAFETY: the object is live.
        let fid_mr { key, mem_desc, .. } = unsafe { *handle.get() };
        let (number, dropped) = (self.handles.insert(Some(handle)), self.dropped.clone());
        Region { number, dropped, origin, key, descriptor: mem_desc.expose_provenance() }
    }

    pub fn close_unused(&mut self) {
        for number in self.dropped.lock().unwrap_or_else(PoisonError::into_inner).drain(..) {
            self.handles.remove(number);
        }
    }

    /// The regions that are left have keys to nothing.
    pub fn close_all(&mut self) {
        for (_, handle) in &mut self.handles {
            *handle = None;
        }
    }
}
