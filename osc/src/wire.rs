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

/// A label's key is the window. Its detail is a byte of flags, the origin's rank, and the origin's number for the link.
const FIELD_BITS: u32 = 24;
const RANK: u32 = 8;
const LINK: u32 = RANK + FIELD_BITS;

fn field(label: Label, shift: u32) -> u32 {
    (label.detail >> shift) as u32 % (1 << FIELD_BITS)
}

pub fn rank(label: Label) -> usize {
    field(label, RANK) as usize
}

pub fn link(label: Label) -> u32 {
    field(label, LINK)
}

impl Ask {
    #[inline]
    pub fn encode(self, window: u64, rank: usize, link: u32) -> Label {
        let lock = self.lock.map_or(0, |mode| 1 + u64::from(mode == LockMode::Exclusive));
        let flags = lock | u64::from(self.unlocks) << 2 | u64::from(self.wants_region) << 3;
        Label { key: window, detail: u64::from(link) << LINK | (rank as u64) << RANK | flags }
    }

    #[inline]
    pub fn decode(Label { detail, .. }: Label) -> Self {
        let lock = [None, Some(LockMode::Shared), Some(LockMode::Exclusive), None][detail as usize & 3];
        Self { lock, unlocks: detail & 4 != 0, wants_region: detail & 8 != 0 }
    }
}

impl Verdict {
    /// The call's label, with other flags. `is_away` says that the helper thread has answered.
    #[inline]
    pub fn encode(self, call: Label, is_away: bool) -> Label {
        Label { detail: call.detail >> RANK << RANK | u64::from(is_away) << 2 | self as u64, ..call }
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

const CHECK: [u8; 4] = [5, 0, 0, 0];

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

    /// One that touches nothing, and is refused unless the bytes are in the window.
    pub fn check(offset: u64, length: u32) -> Self {
        Self { action: CHECK, length, count: 1, stride: 0, offset }
    }

    #[inline]
    pub fn is_check(&self) -> bool {
        self.action == CHECK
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
