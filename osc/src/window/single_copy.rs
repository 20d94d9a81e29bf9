//! Reaching a neighbour's private memory through the kernel, which needs no help from it.

use super::Window;
use crate::action::Action;
use crate::error::Error;
use crate::layout::{Piece, Transfer};
use weftline_btl::Process;
use weftline_coll::Driver;

/// It takes a system call for each piece. It is worth this many, and one more for each kilobyte.
const FREE_SYSTEM_CALLS: usize = 16;
/// From this size on, it beats batches even after a round trip.
const LEAST_CHECKED: usize = 64 << 10;

impl Window {
    #[inline]
    pub(super) fn suits_kernel<I>(&self, rank: usize, transfer: &Transfer<I>) -> bool {
        self.targets[rank].is_neighbour && transfer.count <= FREE_SYSTEM_CALLS + transfer.bytes / 1024
    }

    fn process(&self, driver: &mut impl Driver, rank: usize) -> Result<Option<Process>, Error> {
        let process = driver.with(|engine| engine.endpoint(self.group.peers()[rank])?.process())?;
        Ok(process.filter(|_| self.targets[rank].control.is_some_and(|control| !control.is_closed())))
    }

    /// Asks the target of a dynamic window whether it has attached a large piece, and then copies that.
    ///
    /// # Safety
    /// As for [`Window::copy_by_kernel`].
    pub(super) unsafe fn check_and_copy(
        &self,
        driver: &mut impl Driver,
        action: Action,
        (rank, start): (usize, u64),
        transfer: &Transfer<impl Iterator<Item = Piece> + Clone>,
    ) -> Result<bool, Error> {
        let Ok(length) = u32::try_from(transfer.span.end - transfer.span.start) else { return Ok(false) };
        if transfer.count > 1 || transfer.bytes < LEAST_CHECKED || self.process(driver, rank)?.is_none() {
            return Ok(false);
        }
        let offset = start.wrapping_add(transfer.span.start as u64);
        let (refusals, ticket) =
            self.with_link(driver, rank, |link| (link.refusals, link.check(offset, length)))?;
        self.reach(driver, rank, ticket)?;
        // Another thread may have been told of the refusal. In batches, this one is told too if it was ours.
        if self.with_link(driver, rank, |link| link.refusals)? != refusals {
            return Ok(false);
        }
        // SAFETY: the promise is the same, and the target has the piece.
        unsafe { self.copy_by_kernel(driver, action, (rank, start), transfer.pieces.clone()) }
    }

    /// Carries out a put or a get. After false it may be partly done.
    ///
    /// # Safety
    /// The pieces must lie in the window, and their buffers be valid.
    pub(super) unsafe fn copy_by_kernel(
        &self,
        driver: &mut impl Driver,
        action: Action,
        (rank, start): (usize, u64),
        mut pieces: impl Iterator<Item = Piece>,
    ) -> Result<bool, Error> {
        let Some(process) = self.process(driver, rank)? else { return Ok(false) };
        Ok(pieces.all(|Piece { offset, source, result, length }| {
            let address = self.targets[rank].address.wrapping_add(start).wrapping_add_signed(offset as i64);
            // SAFETY: the piece lies in the part, which its owner still exposes, and the caller vouches for its buffers.
            unsafe {
                match action {
                    Action::Read => process.read(address, std::ptr::slice_from_raw_parts_mut(result, length)),
                    _ => process.write(std::ptr::slice_from_raw_parts(source, length), address),
                }
            }
        }))
    }
}
