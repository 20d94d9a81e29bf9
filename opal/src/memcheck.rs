//! Telling Valgrind's Memcheck of writes that it cannot see: those of a peer or of an adapter.
//!
//! A client request is a sequence of instructions that does nothing outside Valgrind. The `crabgrind` crate
//! would make every build need Valgrind's headers and libclang.
#![allow(unsafe_code)]

/// Memcheck's request to take bytes as defined wherever they are addressable.
const MAKE_DEFINED: u64 = u64::from_be_bytes([0, 0, 0, 0, b'M', b'C', 0, 11]);

/// Says that these bytes hold what was received.
#[inline]
pub fn mark_defined(bytes: *const [u8]) {
    let _request = [MAKE_DEFINED, bytes.cast::<u8>().addr() as u64, bytes.len() as u64, 0, 0, 0];
    // SAFETY: the rotations add up to whole turns, and the last instruction moves a register to itself.
    // Valgrind reads the request, and puts its answer in the register that is marked as lost.
    #[cfg(not(miri))]
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") _request.as_ptr(), inout("rdx") 0_u64 => _, options(nostack, readonly),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") _request.as_ptr(), inout("x3") 0_u64 => _, options(nostack, readonly),
        );
    }
}
