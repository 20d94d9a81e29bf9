//! The settings that providers take only from the environment. A value of the user's is kept.

use std::ffi::CStr;

fn set_default(name: &CStr, value: &CStr) {
    // SAFETY: both are C strings. Like every `setenv`, this relies on no other thread reading the environment just now,
    // as libfabric's providers do when they start.
    unsafe { libc::setenv(name.as_ptr(), value.as_ptr(), 0) };
}

/// `ofi_rxm` sends messages of middling size in segments, and a claim takes only the first of them: the others
/// then match as if they were messages. This has it use rendezvous instead.
pub fn avoid_segments() {
    set_default(c"FI_OFI_RXM_SAR_LIMIT", c"0");
}

/// `cxi` aborts when its hardware has no room for another unexpected message, and each large send that is not yet matched
/// keeps a place in its queue.
pub fn prepare_slingshot() {
    set_default(c"FI_CXI_RX_MATCH_MODE", c"hybrid");
    set_default(c"FI_CXI_DEFAULT_TX_SIZE", c"16384");
}
