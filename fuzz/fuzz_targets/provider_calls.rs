//! A peer's reads, writes and atomics on memory that the libfabric provider has registered.
#![no_main]
#![allow(dead_code)]

#[path = "../../embed/libfabric/src/flags.rs"]
mod flags;
#[path = "../../embed/libfabric/src/sys.rs"]
mod sys;
#[path = "../../embed/libfabric/src/one_sided/target.rs"]
mod target;
#[path = "../../embed/libfabric/src/one_sided/wire.rs"]
mod wire;

use target::{Region, Regions, Target};
use zerocopy::FromBytes;

libfuzzer_sys::fuzz_target!(|call: &[u8]| {
    let Ok((access, operands)) = wire::Access::read_from_prefix(call) else { return };
    let mut memory = vec![0_u8; 1000];
    let rights = flags::FI_REMOTE_READ | flags::FI_REMOTE_WRITE;
    let region = Region { start: memory.as_mut_ptr().expose_provenance(), length: 1000, origin: 8, rights };
    let (target, mut answer) = (Target::new(Regions::new([(0, region)].into()).into()), Vec::new());
    if target.carry_out(&access, operands.into(), &mut answer).is_none() {
        assert!(answer.is_empty() && memory.iter().all(|&byte| byte == 0));
    }
});
