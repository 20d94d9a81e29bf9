//! A batch as it travels: a call whose label names the window, and whose bytes are commands with their data.

use crate::action::Action;
use crate::control::LockMode;
use weftline_bml::Label;
use weftline_coll::{Element, Operator, Reduction};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What a batch asks for besides its commands.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ask {
    /// Taken first. If that fails, nothing else is done.
    pub lock: Option<LockMode>,
    /// Done last.
    pub unlocks: bool,
    /// The answer then begins with the key to a region for large puts and gets.
    pub wants_region: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Done,
    /// Somebody else holds the lock.
    Busy,
    /// Some command was left out, and what it fetches is zeroes.
    Refused,
    /// There is no such window, and the answer has no bytes.
    Stale,
}

/// A label's key is the window, and its detail the sender's rank above a byte of flags.
fn label(window: u64, rank: usize, flags: u8) -> Label {
    Label { key: window, detail: (rank as u64) << 8 | u64::from(flags) }
}

/// The rank in a label.
#[inline]
pub fn rank(label: Label) -> usize {
    (label.detail >> 8) as usize & RANKS
}

/// The bits of a rank. A call has its target's rank above them.
const RANKS: usize = (1 << 24) - 1;

/// The rank that a call was sent to.
#[inline]
pub fn target_rank(label: Label) -> usize {
    (label.detail >> 32) as usize
}

impl Ask {
    #[inline]
    pub fn encode(self, window: u64, from: usize, to: usize) -> Label {
        let lock = self.lock.map_or(0, |mode| 1 + u8::from(mode == LockMode::Exclusive));
        label(window, to << 24 | from, lock | u8::from(self.unlocks) << 2 | u8::from(self.wants_region) << 3)
    }

    #[inline]
    pub fn decode(Label { detail, .. }: Label) -> Self {
        let lock = [None, Some(LockMode::Shared), Some(LockMode::Exclusive), None][detail as usize & 3];
        Self { lock, unlocks: detail & 4 != 0, wants_region: detail & 8 != 0 }
    }
}

impl Verdict {
    /// `is_away` says that the helper thread has answered.
    #[inline]
    pub fn encode(self, window: u64, from: usize, is_away: bool) -> Label {
        label(window, from, self as u8 | u8::from(is_away) << 2)
    }

    #[inline]
    pub fn decode(Label { detail, .. }: Label) -> (Self, bool) {
        ([Self::Done, Self::Busy, Self::Refused, Self::Stale][detail as usize & 3], detail & 4 != 0)
    }
}

/// One action on `count` blocks that lie evenly apart. Their sources follow it.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Command {
    action: [u8; 4],
    pub length: u32,
    pub count: u32,
    pub stride: i32,
    /// From the start of the target's part, or an address if the window is dynamic.
    pub offset: u64,
}

impl Command {
    pub const BYTES: usize = size_of::<Self>();

    #[inline]
    pub fn new(action: Action, offset: u64, length: usize) -> Self {
        let with = |code, Reduction { operator, element }| [code, operator as u8, element.0, 0];
        let action = match action {
            Action::Write => [0; 4],
            Action::Read => [1, 0, 0, 0],
            Action::Reduce(reduction) => with(2, reduction),
            Action::FetchReduce(reduction) => with(3, reduction),
            Action::CompareSwap => [4, 0, 0, 0],
        };
        Self { action, length: length as u32, count: 1, stride: 0, offset }
    }

    #[inline]
    pub fn action(&self) -> Option<Action> {
        let [code, operator, element, _] = self.action;
        let reduction =
            || Some(Reduction { operator: Operator::from_code(operator)?, element: Element(element) });
        Some(match code {
            0 => Action::Write,
            1 => Action::Read,
            2 => Action::Reduce(reduction()?),
            3 => Action::FetchReduce(reduction()?),
            4 => Action::CompareSwap,
            _ => return None,
        })
    }

    /// The offset of one of its blocks.
    #[inline]
    pub fn block(&self, index: u32) -> u64 {
        self.offset.wrapping_add_signed(i64::from(index) * i64::from(self.stride))
    }

    /// Takes `next` in as one more block, if it continues the pattern.
    #[inline]
    pub fn absorb(&mut self, next: &Self) -> bool {
        if (self.action, self.length) != (next.action, next.length) {
            return false;
        }
        if self.count == 1 {
            self.stride = next.offset.wrapping_sub(self.offset) as i32;
        }
        let continues = self.block(self.count) == next.offset;
        self.count += u32::from(continues);
        continues
    }
}
