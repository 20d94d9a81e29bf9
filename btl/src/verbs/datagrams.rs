//! The datagram queue pair through which ports without an IP address connect.

use super::adapter::Buffers;
use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use weftline_common_verbs::queues::{Completions, DATAGRAM_PREFIX, Destination, Operation, QueuePair, Work};
use weftline_common_verbs::rules::Service;
use weftline_common_verbs::{Device, Port};

/// Of slots for receiving, and after them as many for sending.
const COUNT: usize = 64;
const SIZE: usize = 256;

pub struct Mailbox {
    pair: QueuePair,
    completions: Completions,
    buffers: Buffers,
    /// Where each datagram that has not left is going.
    leaving: VecDeque<Destination>,
    sent: usize,
}

impl Mailbox {
    pub fn new(device: &Device, port: &Port) -> io::Result<Self> {
        let (completions, buffers) =
            (Completions::new(device, 2 * COUNT)?, Buffers::new(device, 2 * COUNT, SIZE)?);
        let pair = QueuePair::new(device, Service::Datagram, &completions, None, COUNT)?;
        let mailbox = Self { pair, completions, buffers, leaving: VecDeque::new(), sent: 0 };
        mailbox.pair.listen(port)?;
        mailbox.completions.arm();
        mailbox.offer(0..COUNT).map(|()| mailbox)
    }

    pub fn number(&self) -> u32 {
        self.pair.number
    }

    fn offer(&self, slots: std::ops::Range<usize>) -> io::Result<()> {
        // SAFETY: a slot is read only between its completion and its return here.
        unsafe { self.pair.post_receives(slots.map(|slot| (slot as u64, self.buffers.span(slot, SIZE)))) }
    }

    /// Any datagram may be lost, and so is this one if there is no room.
    pub fn send(&mut self, to: &Destination, bytes: &[u8]) {
        let slot = COUNT + self.sent % COUNT;
        // SAFETY: sends end in order, so with fewer than `COUNT` under way this slot is free.
        let posted = self.leaving.len() < COUNT
            && unsafe {
                let length = self.buffers.slots.fill(slot, [bytes]);
                let work = Work {
                    operation: Operation::Send,
                    span: self.buffers.span(slot, length),
                    id: slot as u64,
                    signal: true,
                };
                self.pair.post(&[work], Some(to)).is_ok()
            };
        if posted {
            self.leaving.push_back(to.clone());
            self.sent += 1;
        }
    }

    /// The datagrams that have come.
    pub fn collect(&mut self) -> Vec<Vec<u8>> {
        let mut datagrams = Vec::new();
        self.completions.arm();
        for completion in
            std::iter::repeat_with(|| self.completions.poll()).take_while(|batch| batch.len() > 0).flatten()
        {
            let slot = completion.id as usize;
            if slot >= COUNT {
                self.leaving.pop_front();
            } else if completion.status == 0 {
                // SAFETY: its receive has ended.
                datagrams.extend(
                    unsafe { self.buffers.slots.bytes(slot, completion.length) }
                        .get(DATAGRAM_PREFIX..)
                        .map(Vec::from),
                );
                let _ = self.offer(slot..slot + 1);
            }
        }
        datagrams
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.completions.as_fd()
    }
}
