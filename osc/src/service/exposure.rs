//! One rank's part of one window, and the carrying out of a batch on it. Nothing in a batch is trusted.

use super::attached::Attached;
use crate::control::Control;
use crate::wire::{Ask, Command, Verdict};
use hashbrown::HashMap;
use std::sync::Arc;
use weftline_bml::{LARGEST_CALL, RemoteKey};
use weftline_btl::{Payload, PeerId, SharedMemory};
use weftline_coll::ForeignLoop;
use zerocopy::{FromZeros, IntoBytes};

pub enum Reach {
    Fixed(*mut [u8]),
    Attached(Attached),
}

impl Reach {
    /// The start of `length` bytes, if all of them are in the window.
    #[inline]
    fn find(&self, offset: u64, length: usize) -> Option<*mut u8> {
        let start = usize::try_from(offset).ok()?;
        let end = start.checked_add(length)?;
        match self {
            Self::Fixed(memory) => (end <= memory.len()).then(|| memory.cast::<u8>().wrapping_add(start)),
            Self::Attached(attached) => {
                attached.holds(start..end).then(|| std::ptr::with_exposed_provenance_mut(start))
            }
        }
    }
}

pub struct Exposure {
    pub peers: Arc<[PeerId]>,
    /// Valid for reads and writes for as long as it is exposed.
    pub reach: Reach,
    pub control: Control,
    /// Holds the control words, and the memory if that is Weftline's.
    pub _segment: Arc<SharedMemory>,
    pub foreign: Option<ForeignLoop>,
    /// Whether calls can come over a network.
    pub is_remote: bool,
    pub regions: HashMap<PeerId, RemoteKey>,
}

// SAFETY: the memory is lent to the window, not to a thread.
unsafe impl Send for Exposure {}

impl Exposure {
    /// Carries out the batch of a member, and appends what it fetches.
    #[inline]
    pub fn serve(&self, rank: usize, ask: Ask, mut bytes: Payload<'_>, answer: &mut Vec<u8>) -> Verdict {
        if ask.lock.is_some_and(|mode| self.control.try_lock(rank, mode).is_err()) {
            return Verdict::Busy;
        }
        let mut verdict = Verdict::Done;
        while !bytes.is_empty() {
            let Some((is_done, rest)) = self.execute_command(bytes, answer) else {
                verdict = Verdict::Refused;
                break;
            };
            if !is_done {
                verdict = Verdict::Refused;
            }
            bytes = rest;
        }
        if ask.unlocks {
            self.control.unlock(rank);
        }
        verdict
    }

    /// Says whether the first command was carried out, and gives what follows it. `None` if it is no command.
    #[inline(always)]
    fn execute_command<'a>(&self, bytes: Payload<'a>, answer: &mut Vec<u8>) -> Option<(bool, Payload<'a>)> {
        let mut command = Command::new_zeroed();
        (bytes.len() >= Command::BYTES).then(|| bytes.copy_to_slice(command.as_mut_bytes()))?;
        if command.is_check() {
            return Some((
                self.reach.find(command.offset, command.length as usize).is_some(),
                bytes.skip(Command::BYTES),
            ));
        }
        let (action, length, sources) =
            (command.action()?, command.length as usize, bytes.skip(Command::BYTES));
        let total =
            length.checked_mul(command.count as usize).filter(|total| (1..=LARGEST_CALL).contains(total))?;
        let fetched = if action.fetches() { total } else { 0 };
        let (sent, first_result) = (total * action.source_factor(), answer.len());
        if sent > sources.len() || first_result + fetched > LARGEST_CALL {
            return None;
        }
        answer.resize(first_result + fetched, 0);
        let (mut source, mut result) = (sources.as_ptr(), answer.as_mut_ptr().wrapping_add(first_result));
        let mut is_done = true;
        for index in 0..command.count {
            let target = self.reach.find(command.block(index), length);
            // SAFETY: the block lies in the window, its source in the batch, and its result in the answer.
            is_done &= target.is_some_and(|target| unsafe {
                action.apply(target, (source, result), length, self.foreign)
            });
            source = source.wrapping_add(length * action.source_factor());
            result = result.wrapping_add(length);
        }
        Some((is_done, sources.skip(sent)))
    }
}

#[test]
fn no_batch_reaches_beyond_the_window() {
    use crate::action::Action;
    use weftline_coll::{Element, Operator, Reduction};
    let segment = Arc::new(SharedMemory::private(4096).unwrap());
    let mut memory = [7_u8; 300];
    let exposure = Exposure {
        peers: [PeerId(0)].into(),
        reach: Reach::Fixed(&raw mut memory[100..200]),
        // SAFETY: the exposure keeps the segment.
        control: unsafe { Control::at(segment.bytes().cast(), 1) },
        _segment: segment,
        foreign: None,
        is_remote: false,
        regions: HashMap::new(),
    };
    let (mut rng, mut verdicts) = (fastrand::Rng::with_seed(2), [0; 4]);
    let sum = Reduction { operator: Operator::Sum, element: Element::U16 };
    for _ in 0..20_000 {
        let action =
            [Action::Write, Action::Read, Action::FetchReduce(sum), Action::CompareSwap][rng.usize(..4)];
        let mut command = Command::new(action, rng.i64(-20..120) as u64, rng.usize(..12));
        (command.count, command.stride) = (rng.u32(..4), rng.i32(-60..60));
        let mut bytes = command.as_bytes().to_vec();
        bytes.resize(Command::BYTES + (command.length * command.count) as usize * action.source_factor(), 1);
        if rng.bool() {
            let index = rng.usize(..bytes.len());
            bytes[index] = rng.u8(..);
            bytes.truncate(rng.usize(index..2 * bytes.len()));
        }
        verdicts[exposure.serve(0, Ask::default(), bytes[..].into(), &mut Vec::new()) as usize] += 1;
    }
    assert!(memory[..100] == [7; 100] && memory[200..] == [7; 100] && memory[100..200] != [7; 100]);
    assert!(verdicts[Verdict::Done as usize] > 1000 && verdicts[Verdict::Refused as usize] > 1000);
}
