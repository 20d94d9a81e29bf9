//! The C library's copy, kept out of its slow case.
//!
//! For a few KiB up to the size of a core's cache, glibc copies with `rep movsb`. On recent AMD processors that is about
//! fifteen times slower when the destination lies 1 to 31 bytes further into its page than the source. That is the usual
//! case here: shared buffers begin a page, and a large block from `malloc` begins 16 bytes into one.

const PAGE: usize = 4096;
const SLOW_DISTANCES: std::ops::Range<usize> = 1..32;
/// The library copies this much with vectors, and likewise more than `LONGEST_SLOW`.
const PIECE: usize = 2048;
const LONGEST_SLOW: usize = 1 << 20;

/// # Safety
/// Both must be valid for `length` bytes, and not overlap.
#[inline(always)]
pub unsafe fn copy(from: *const u8, to: *mut u8, length: usize) {
    // SAFETY: the promise is the same.
    unsafe {
        if is_slow(from.addr(), to.addr(), length) {
            copy_in_pieces(from, to, length);
        } else {
            from.copy_to_nonoverlapping(to, length);
        }
    }
}

#[inline(always)]
fn is_slow(from: usize, to: usize, length: usize) -> bool {
    (PIECE + 1..=LONGEST_SLOW).contains(&length) && SLOW_DISTANCES.contains(&(to.wrapping_sub(from) % PAGE))
}

#[inline(never)]
unsafe fn copy_in_pieces(from: *const u8, to: *mut u8, length: usize) {
    for done in (0..length).step_by(PIECE) {
        // SAFETY: the piece lies within the `length` bytes of each side.
        unsafe { from.add(done).copy_to_nonoverlapping(to.add(done), PIECE.min(length - done)) };
    }
}

#[test]
fn a_copy_from_a_page_into_a_block_from_malloc_goes_in_pieces_and_is_exact() {
    #[repr(align(4096))]
    struct Pages([u8; 3 * PAGE]);
    let from = Pages(std::array::from_fn(|index| (index % 251 + 1) as u8));
    for length in [PIECE + 1, 2 * PIECE, 5 * PIECE - 1] {
        let mut to = Pages([0; 3 * PAGE]);
        let (source, block) = (from.0.as_ptr(), to.0[16..].as_mut_ptr());
        assert!(is_slow(source.addr(), block.addr(), length));
        assert!(!is_slow(block.addr(), source.addr(), length));
        // SAFETY: both are long enough.
        unsafe { copy(source, block, length) };
        assert!(to.0[16..][..length] == from.0[..length]);
        assert!(to.0[..16].iter().chain(&to.0[16 + length..]).all(|&byte| byte == 0));
    }
}
