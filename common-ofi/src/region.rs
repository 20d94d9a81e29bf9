//! Registered memory.

use crate::sys::fid_mr;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use weftline_opal::foreign::Owned;

/// `None` once its endpoint has closed it.
type Handle = Mutex<Option<Arc<Owned<fid_mr>>>>;

/// Registered memory.
pub struct Region {
    handle: Arc<Handle>,
    /// The address that peers know as 0.
    origin: usize,
    key: u64,
    descriptor: usize,
}

impl Region {
    /// # Safety
    /// The region must be enabled, since its key may change until then.
    pub(crate) unsafe fn new(handle: Arc<Owned<fid_mr>>, origin: usize) -> Self {
        // SAFETY: the object is live.
        let fid_mr { key, mem_desc, .. } = unsafe { *handle.get() };
        Self { handle: Arc::new(Some(handle).into()), origin, key, descriptor: mem_desc.expose_provenance() }
    }

    /// The address and the key by which a peer reads from `start`.
    pub fn remote(&self, start: usize) -> (u64, u64) {
        ((start - self.origin) as u64, self.key)
    }
}

pub fn descriptor(region: Option<&Region>) -> *mut c_void {
    region.map_or(null_mut(), |region| std::ptr::with_exposed_provenance_mut(region.descriptor))
}

/// The regions that are bound to an endpoint. `cxi` will not close that before them, whoever still holds one.
#[derive(Default)]
pub struct Bound(Vec<Weak<Handle>>);

impl Bound {
    pub fn add(&mut self, region: &Region) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|handle| handle.strong_count() > 0);
            self.0.reserve(self.0.len());
        }
        self.0.push(Arc::downgrade(&region.handle));
    }

    pub fn close_all(&mut self) {
        for handle in self.0.drain(..).filter_map(|handle| handle.upgrade()) {
            *handle.lock().unwrap_or_else(PoisonError::into_inner) = None;
        }
    }
}
