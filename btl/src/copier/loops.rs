//! The ways to copy a payload into shared memory.

/// A loop that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyLoop {
    /// The C library's, which on many processors is `rep movsb`.
    Library,
    /// Plain vector stores.
    #[cfg(target_arch = "x86_64")]
    Vector,
    /// Stores that pass the caches by. Between cores that share none, memory is the faster way.
    #[cfg(target_arch = "x86_64")]
    NonTemporal,
}

impl CopyLoop {
    /// The library's comes first.
    pub fn available() -> &'static [Self] {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx") {
            return &[Self::Library, Self::NonTemporal, Self::Vector];
        }
        &[Self::Library]
    }

    /// Copies, so that the bytes are visible before any later store.
    ///
    /// # Safety
    /// It must be among the available ones. `to` must begin a cache line, be valid for as many bytes, and not overlap them.
    #[inline]
    pub unsafe fn copy(self, from: &[u8], to: *mut u8) {
        // SAFETY: the promise is the same.
        unsafe {
            match self {
                Self::Library => super::library::copy(from.as_ptr(), to, from.len()),
                #[cfg(target_arch = "x86_64")]
                Self::Vector => by_vectors::<false>(from, to),
                #[cfg(target_arch = "x86_64")]
                Self::NonTemporal => by_vectors::<true>(from, to),
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn by_vectors<const IS_NON_TEMPORAL: bool>(from: &[u8], to: *mut u8) {
    use std::arch::x86_64::{__m256i, _mm_sfence, _mm256_stream_si256};
    let (lines, rest) = from.as_chunks::<64>();
    let mut to = to.cast::<__m256i>();
    // SAFETY: `to` is aligned, and has room for all of `from`.
    unsafe {
        for line in lines {
            for vector in line.as_ptr().cast::<[__m256i; 2]>().read_unaligned() {
                // The compiler would turn plain stores into a call to the library.
                if IS_NON_TEMPORAL {
                    _mm256_stream_si256(to, vector)
                } else {
                    to.write_volatile(vector)
                }
                to = to.add(1);
            }
        }
        rest.as_ptr().copy_to_nonoverlapping(to.cast(), rest.len());
    }
    if IS_NON_TEMPORAL {
        _mm_sfence();
    }
}

#[test]
fn every_loop_copies_exactly_its_bytes() {
    #[repr(align(64))]
    struct Lines([u8; 512]);
    let from: Vec<u8> = (1..=255).cycle().take(400).collect();
    for copy_loop in CopyLoop::available() {
        for length in 0..300 {
            let (from, mut to) = (&from[length % 7..][..length], Lines([0; 512]));
            // SAFETY: the lines are aligned, and long enough.
            unsafe { copy_loop.copy(from, to.0.as_mut_ptr()) };
            assert!(
                to.0[..length] == *from && to.0[length..] == [0; 512][length..],
                "{copy_loop:?}, {length}"
            );
        }
    }
}
