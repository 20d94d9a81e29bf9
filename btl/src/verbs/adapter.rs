//! What all the connections of one port share: its queues, its buffers and its registrations.

use std::io;
use std::sync::Arc;
use weftline_common_verbs::queues::{Completions, SharedQueue, Span};
use weftline_common_verbs::{Device, Region};
use weftline_opal::memory::{self, Cache, SLOT, Slots};
use weftline_opal::{Diagnostics, Events, Runtime};

pub const SEND_BUFFERS: usize = 256;
/// When a port fails, each request of each connection ends in a completion, and all must fit the queue.
const MOST_REQUESTS: usize = 1 << 14;

/// Registered slots. Whatever queue has them must be dropped first.
pub struct Buffers {
    region: Region,
    pub slots: Slots,
}

impl Buffers {
    pub fn new(device: &Device, count: usize, size: usize) -> io::Result<Self> {
        let slots = Slots::new(count, size)?;
        Ok(Self { region: device.register(slots.memory(), None)?, slots })
    }

    #[inline]
    pub fn span(&self, slot: usize, length: usize) -> Span {
        Span { address: self.slots.get(slot).addr(), length, key: self.region.local_key }
    }
}

pub struct Adapter {
    pub shared: SharedQueue,
    pub completions: Completions,
    /// The send buffers, and after them those for receiving. A receive's id is its slot.
    pub buffers: Buffers,
    pub free: Vec<u32>,
    /// The receive buffers that have been emptied.
    pub spent: Vec<u32>,
    /// How many more requests the completion queue could hold, and how many it holds in all.
    pub room: usize,
    pub budget: usize,
    pub cache: Cache<Region>,
    pub device: Arc<Device>,
    pub label: String,
    pub events: Events,
    pub diagnostics: Diagnostics,
}

impl Adapter {
    pub fn new(
        device: Arc<Device>,
        receives: usize,
        limits: memory::Params,
        label: String,
        runtime: &Runtime,
    ) -> io::Result<Self> {
        let (first, end) = (SEND_BUFFERS as u32, (SEND_BUFFERS + receives) as u32);
        let completions = Completions::new(&device, receives + MOST_REQUESTS)?;
        let budget = completions.capacity.saturating_sub(receives);
        let mut adapter = Self {
            buffers: Buffers::new(&device, end as usize, SLOT)?,
            shared: SharedQueue::new(&device, receives)?,
            room: budget,
            budget,
            completions,
            free: (0..first).collect(),
            spent: (first..end).collect(),
            cache: Cache::new(limits),
            device,
            label,
            events: runtime.events.clone(),
            diagnostics: runtime.diagnostics.clone(),
        };
        adapter.refill().map(|()| adapter)
    }

    /// Data leaves half of the budget to probes and credits.
    #[inline]
    pub fn has_room_for_data(&self) -> bool {
        self.room > self.budget / 2
    }

    /// A send without a completion keeps its part of the budget until its connection sends again, which may be never. So
    /// such sends get only half of what data has.
    #[inline]
    pub fn allows_unsignalled(&self) -> bool {
        self.room > self.budget - self.budget / 4
    }

    /// Gives the spent buffers back to the adapter.
    pub fn refill(&mut self) -> io::Result<()> {
        let spans = self.spent.drain(..).map(|slot| (slot.into(), self.buffers.span(slot as usize, SLOT)));
        // SAFETY: a slot is read only between its completion and its return here.
        unsafe { self.shared.post(spans) }
    }
}
