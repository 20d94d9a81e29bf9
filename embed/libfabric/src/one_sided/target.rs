//! Registered memory, and the service that carries out peers' calls on it.

use super::wire::{Access, Atomic, REFUSED};
use crate::flags::{FI_REMOTE_READ, FI_REMOTE_WRITE};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weftline::raw::Payload;
use weftline::raw::bml::{Call, LARGEST_CALL, Label, Registrar, Service};
use zerocopy::{FromZeros, IntoBytes};

/// Memory that stays valid for as long as this is in [`Regions`].
pub struct Region {
    pub start: usize,
    pub length: usize,
    /// The address by which peers know its start.
    pub origin: u64,
    pub rights: u64,
}

/// A domain's, by key. Its lock also makes each operation atomic.
pub type Regions = Mutex<HashMap<u64, Region>>;

pub struct Target {
    regions: Arc<Regions>,
    /// The completion data of the writes that have come, with their lengths.
    arrivals: Mutex<Vec<(u32, usize)>>,
    has_arrivals: AtomicBool,
}

impl Target {
    pub fn new(regions: Arc<Regions>) -> Self {
        Self { regions, arrivals: Mutex::default(), has_arrivals: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub fn take_arrivals(&self) -> Option<Vec<(u32, usize)>> {
        self.has_arrivals.load(Relaxed).then(|| {
            let mut arrivals = self.arrivals.lock();
            self.has_arrivals.store(false, Relaxed);
            std::mem::take(&mut *arrivals)
        })
    }

    /// With `None`, nothing has been touched.
    pub(super) fn carry_out(
        &self,
        access: &Access,
        operands: Payload<'_>,
        answer: &mut Vec<u8>,
    ) -> Option<()> {
        let (atomic, element) = Atomic::of(access.operation.into(), access.datatype.into())?;
        let length = usize::try_from(access.length)
            .ok()
            .filter(|&length| length <= LARGEST_CALL && length % element == 0)?;
        let (count, writes) = match atomic {
            Atomic::Read => (0, 0),
            Atomic::Reduce(_) => (1, FI_REMOTE_WRITE),
            Atomic::CompareSwap => (2, FI_REMOTE_WRITE),
        };
        let rights = writes | if access.fetches != 0 { FI_REMOTE_READ } else { 0 };
        let regions = self.regions.lock();
        let region = regions.get(&access.key).filter(|region| region.rights & rights == rights)?;
        let offset = usize::try_from(access.address.checked_sub(region.origin)?).ok()?;
        (offset.checked_add(length)? <= region.length && operands.len() == count * length).then_some(())?;
        if length == 0 {
            return Some(());
        }
        let memory = std::ptr::with_exposed_provenance_mut::<u8>(region.start + offset);
        // SAFETY: the bytes lie in the region, which the lock keeps registered, and there are as many of each operand.
        unsafe {
            if access.fetches != 0 {
                answer.extend(std::slice::from_raw_parts(memory, length));
            }
            match atomic {
                Atomic::Read => {}
                Atomic::Reduce(reduction) => _ = reduction.apply(operands.as_ptr(), memory, length, None),
                Atomic::CompareSwap => {
                    let both = operands.to_vec();
                    let pairs = both[..length].chunks(element).zip(both[length..].chunks(element));
                    for (own, (new, expected)) in
                        std::slice::from_raw_parts_mut(memory, length).chunks_mut(element).zip(pairs)
                    {
                        if own == expected {
                            own.copy_from_slice(new);
                        }
                    }
                }
            }
        }
        Some(())
    }
}

impl Service for Target {
    fn serve(
        &self,
        Call { label, payload, .. }: Call<'_>,
        answer: &mut Vec<u8>,
        _: &mut Registrar<'_>,
    ) -> Label {
        let mut access = Access::new_zeroed();
        payload.copy_to_slice(access.as_mut_bytes());
        if self.carry_out(&access, payload.skip(size_of::<Access>()), answer).is_none() {
            return Label { detail: REFUSED, ..label };
        }
        if access.has_data != 0 {
            let mut arrivals = self.arrivals.lock();
            arrivals.push((access.data, (label.detail + access.length) as usize));
            self.has_arrivals.store(true, Relaxed);
        }
        label
    }

    /// The provider promises only manual progress.
    fn is_active(&self) -> bool {
        false
    }
}
