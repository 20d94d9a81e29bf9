//! Starting an operation, by the best way to its target.

use super::{Target, Window};
use crate::action::Action;
use crate::error::Error;
use crate::layout::{Piece, Transfer};
use crate::origin::TargetQueue;
use std::ops::Range;
use weftline_coll::Driver;
use weftline_hook::AccessKind;

/// What an operation does, and where.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// What it does.
    pub action: Action,
    /// The bytes of an element, if each is to change atomically and in the order of the calls. Only a write and a read
    /// can do without. It is at most 64, and divides the length of every piece.
    pub element: Option<usize>,
    /// The target.
    pub rank: usize,
    /// From the start of its part, in its units.
    pub displacement: isize,
}

impl Operation {
    #[inline(always)]
    fn kind(&self) -> AccessKind {
        match self {
            Self { element: Some(_), .. } => AccessKind::Atomic,
            Self { action: Action::Read, .. } => AccessKind::Get,
            _ => AccessKind::Put,
        }
    }
}

impl Window {
    /// Starts an operation.
    ///
    /// # Safety
    /// The transfer's buffers must be valid, and stay so until it has completed locally. The source of an atomic
    /// operation is free on return.
    #[inline(always)]
    pub unsafe fn access(
        &self,
        driver: &mut impl Driver,
        operation: Operation,
        transfer: Transfer<impl Iterator<Item = Piece> + Clone>,
    ) -> Result<(), Error> {
        let target = self.target(operation.rank)?;
        if transfer.bytes == 0 {
            return Ok(());
        }
        let start = self.locate(target, operation, &transfer.span)?;
        if self.has_hooks {
            self.tell_hooks(driver, operation.rank, operation.kind(), transfer.bytes)?;
        }
        // SAFETY: the pieces lie within the part, and the caller vouches for their buffers.
        unsafe {
            match (operation.element, target.control) {
                (None, _) if !target.part.base.is_null() => {
                    self.apply(target, operation, start, transfer.pieces)
                }
                (Some(_), Some(control)) if self.is_direct => {
                    if control.try_guard(self.group.rank()).is_err() {
                        self.contend(driver, (operation.rank, control), move || {
                            control.try_guard(self.group.rank())
                        })?;
                    }
                    let result = self.apply(target, operation, start, transfer.pieces);
                    control.end_guard();
                    result
                }
                _ if self.try_batch(driver, operation, start, &transfer)? => Ok(()),
                // As a whole, the operation would lie in memory on the other ways too.
                _ => {
                    self.send(driver, operation.action, operation.element, (operation.rank, start), transfer)
                }
            }
        }
    }

    /// The offset of the displacement, if the whole span lies in the part. Only its owner knows a dynamic one.
    #[inline(always)]
    fn locate(&self, target: &Target, operation: Operation, span: &Range<i128>) -> Result<u64, Error> {
        let start = operation.displacement as i128 * target.part.unit as i128;
        let bytes = start.saturating_add(span.start)..start.saturating_add(span.end);
        if self.is_dynamic || (bytes.start >= 0 && bytes.end <= target.part.length as i128) {
            return Ok(start as u64);
        }
        Err(Error::Outside { peer: self.group.peers()[operation.rank], bytes, length: target.part.length })
    }

    #[cold]
    fn tell_hooks(
        &self,
        driver: &mut impl Driver,
        rank: usize,
        kind: AccessKind,
        bytes: usize,
    ) -> Result<(), Error> {
        let peer = self.group.peers()[rank];
        Ok(driver.with(|engine| {
            // The hooks hear of a peer when it is first used.
            engine.endpoint(peer);
            engine.hooks().accessed(peer, kind, bytes);
        })?)
    }

    /// Carries it out with loads and stores.
    #[inline(always)]
    unsafe fn apply(
        &self,
        target: &Target,
        operation: Operation,
        start: u64,
        pieces: impl Iterator<Item = Piece>,
    ) -> Result<(), Error> {
        let start = target.part.base.wrapping_add(start as usize);
        for Piece { offset, source, result, length } in pieces {
            // SAFETY: the caller vouches for the piece, and the part is mapped.
            if !unsafe {
                operation.action.apply(start.wrapping_offset(offset), (source, result), length, self.foreign)
            } {
                return Err(Error::Refused(self.group.peers()[operation.rank]));
            }
        }
        Ok(())
    }

    /// Adds one small piece to the batch that is collecting, which is the common case. After false nothing was done.
    #[inline(always)]
    unsafe fn try_batch(
        &self,
        driver: &mut impl Driver,
        Operation { action, element, rank, .. }: Operation,
        start: u64,
        transfer: &Transfer<impl Iterator<Item = Piece> + Clone>,
    ) -> Result<bool, Error> {
        let is_small = transfer.count == 1 && transfer.bytes <= TargetQueue::LARGEST_UNCUT;
        let Some(piece) = transfer.pieces.clone().next().filter(|_| is_small) else { return Ok(false) };
        let offset = start.wrapping_add_signed(piece.offset as i64);
        self.with_link(driver, rank, move |link| {
            // SAFETY: the caller vouches for the piece.
            link.has_room()
                && !link.pace.is_bypassing()
                && unsafe { link.add(action, offset, piece, element) } > 0
        })
    }

    /// Adds it to the target's link, and waits whenever that is full.
    #[inline(never)]
    unsafe fn send(
        &self,
        driver: &mut impl Driver,
        action: Action,
        element: Option<usize>,
        (rank, start): (usize, u64),
        transfer: Transfer<impl Iterator<Item = Piece> + Clone>,
    ) -> Result<(), Error> {
        let suits_kernel = element.is_none() && self.suits_kernel(rank, &transfer);
        if suits_kernel && self.is_dynamic {
            // SAFETY: the promise is the same.
            if unsafe { self.check_and_copy(driver, action, (rank, start), &transfer) }? {
                return Ok(());
            }
        }
        // Only the service knows what a dynamic window holds, so it has no region.
        let element = element.or(self.is_dynamic.then_some(1));
        let mut may_bypass = suits_kernel && !self.is_dynamic;
        let mut pieces = transfer.pieces.clone();
        let mut next = pieces.next();
        loop {
            let bypasses = self.with_link(driver, rank, |link: &mut TargetQueue| {
                if std::mem::take(&mut may_bypass) && link.is_idle() && link.pace.takes_bypass() {
                    return true;
                }
                while let Some(piece) = next.filter(|_| link.has_room()) {
                    // SAFETY: the caller vouches for the piece.
                    let taken = unsafe {
                        link.add(action, start.wrapping_add_signed(piece.offset as i64), piece, element)
                    };
                    next = if taken < piece.length { Some(piece.skip(taken)) } else { pieces.next() };
                    // The target can work on one batch while the next is filled.
                    if link.has_output() {
                        break;
                    }
                }
                false
            })?;
            // SAFETY: as above.
            let is_copied = bypasses
                && unsafe { self.copy_by_kernel(driver, action, (rank, start), transfer.pieces.clone()) }?;
            if is_copied || next.is_none() {
                return Ok(());
            }
            self.wait_for_room(driver, rank)?;
        }
    }

    fn wait_for_room(&self, driver: &mut impl Driver, rank: usize) -> Result<(), Error> {
        if !self.with_link(driver, rank, |link| link.has_room())? {
            self.wait_on_link(driver, rank, |link| link.has_room().then_some(()))?;
        }
        Ok(())
    }
}
