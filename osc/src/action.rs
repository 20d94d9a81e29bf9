//! What an operation does to the bytes that it reaches. The origin and the service run the same code.

use weftline_coll::{ForeignLoop, Reduction, replace};

/// The source is what the origin sends, and the result what it fetches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Copies the source to the target.
    Write,
    /// Copies the target to the result.
    Read,
    /// Combines the source into the target.
    Reduce(Reduction),
    /// Reads, and then reduces.
    FetchReduce(Reduction),
    /// Reads, and writes the first half of the source if the target equals the second half.
    CompareSwap,
}

impl Action {
    /// The bytes of source for each byte of the target.
    #[inline(always)]
    pub(crate) fn source_factor(self) -> usize {
        match self {
            Self::Read => 0,
            Self::CompareSwap => 2,
            _ => 1,
        }
    }

    #[inline(always)]
    pub(crate) fn fetches(self) -> bool {
        !matches!(self, Self::Write | Self::Reduce(_))
    }

    /// False if the reduction is not defined, and so the target is unchanged.
    ///
    /// # Safety
    /// The target, and the source and result if they are used, must be valid for what `length` makes of them.
    #[inline(always)]
    pub(crate) unsafe fn apply(
        self,
        target: *mut u8,
        (source, result): (*const u8, *mut u8),
        length: usize,
        foreign: Option<ForeignLoop>,
    ) -> bool {
        // SAFETY: the promise is the same.
        unsafe {
            if self.fetches() {
                replace(target, result, length);
            }
            match self {
                Self::Read => {}
                Self::Write => replace(source, target, length),
                Self::Reduce(reduction) | Self::FetchReduce(reduction) => {
                    return reduction.apply(source, target, length, foreign);
                }
                Self::CompareSwap => {
                    if (0..length).all(|index| *target.add(index) == *source.add(length + index)) {
                        replace(source, target, length);
                    }
                }
            }
        }
        true
    }
}
