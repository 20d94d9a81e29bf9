//! Packing equal blocks that lie evenly apart, such as a matrix's column. Open MPI's convertor takes the rest.

use std::ffi::c_void;

#[derive(Clone, Copy)]
#[repr(C)]
struct Blocks {
    first: *mut u8,
    /// Never 0.
    length: usize,
    stride: isize,
}

/// Copies `length` bytes, from `N` to `2 * N` of them, without a call. With `N` at 0, any number.
#[inline(always)]
unsafe fn copy<const N: usize, const PACK: bool>(block: *mut u8, packed: *mut u8, length: usize) {
    let (from, to) = if PACK { (block, packed) } else { (packed, block) };
    // SAFETY: the caller has `length` bytes at each, and the user's memory is not Weftline's.
    unsafe {
        to.copy_from_nonoverlapping(from, if N == 0 { length } else { N });
        if N != 0 && length != N {
            to.add(length - N).copy_from_nonoverlapping(from.add(length - N), N);
        }
    }
}

impl Blocks {
    /// Moves `length` bytes of the message, from `offset` on.
    #[inline(always)]
    unsafe fn run<const N: usize, const PACK: bool>(self, offset: usize, packed: *mut u8, length: usize) {
        let mut block = self.first.wrapping_offset((offset / self.length) as isize * self.stride);
        let (skipped, mut done) = (offset % self.length, 0);
        // SAFETY: the caller's range lies within the message, and so each part within its block and `packed`.
        unsafe {
            if skipped != 0 {
                done = length.min(self.length - skipped);
                copy::<0, PACK>(block.add(skipped), packed, done);
                block = block.wrapping_offset(self.stride);
            }
            while length - done >= self.length {
                copy::<N, PACK>(block, packed.add(done), self.length);
                (block, done) = (block.wrapping_offset(self.stride), done + self.length);
            }
            if done < length {
                copy::<0, PACK>(block, packed.add(done), length - done);
            }
        }
    }
}

unsafe fn move_blocks<const PACK: bool>(state: *mut c_void, offset: usize, packed: *mut u8, length: usize) {
    // SAFETY: the shim's state describes the user's buffer, and the engine stays within the message.
    unsafe {
        let blocks = state.cast::<Blocks>().read();
        let run = match blocks.length {
            1..=2 => Blocks::run::<1, PACK>,
            3 => Blocks::run::<2, PACK>,
            4..8 => Blocks::run::<4, PACK>,
            8..16 => Blocks::run::<8, PACK>,
            16..32 => Blocks::run::<16, PACK>,
            32..=64 => Blocks::run::<32, PACK>,
            65..=128 => Blocks::run::<64, PACK>,
            _ => Blocks::run::<0, PACK>,
        };
        run(blocks, offset, packed, length);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_pack_blocks(
    state: *mut c_void,
    offset: usize,
    bytes: *mut u8,
    length: usize,
) -> usize {
    // SAFETY: the engine calls this as a mover.
    unsafe { move_blocks::<true>(state, offset, bytes, length) };
    length
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_unpack_blocks(
    state: *mut c_void,
    offset: usize,
    bytes: *mut u8,
    length: usize,
) -> usize {
    // SAFETY: the engine calls this as a mover.
    unsafe { move_blocks::<false>(state, offset, bytes, length) };
    length
}
