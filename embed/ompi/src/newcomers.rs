//! Processes of other jobs, for which a job on one host may have to open its network.
//!
//! A rank's address is fixed in Open MPI once `MPI_Init` is over. So a rank that opens its network later publishes
//! a second address through the name service, and a peer that the first gives no path asks for that.

use crate::lifecycle::address_at;
use crate::state::with;
use std::ffi::{CString, c_char};
use weftline::{Address, Worker};

type Publish = unsafe extern "C" fn(name: *const c_char, address: *const u8, length: usize);

fn has_path(worker: &Worker, to: &Address) -> bool {
    !worker.context().explain(worker.address(), to).chosen.is_empty()
}

fn published_name(address: &Address) -> CString {
    CString::new(format!("weftline-{:x}", u128::from_le_bytes(address.worker().0))).unwrap_or_default()
}

#[unsafe(no_mangle)]
extern "C" fn core_has_closed_network() -> bool {
    with(|plugin| plugin.worker.address().profile().has_closed_network()) == Some(true)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_open_network_for(address: *const u8, length: usize, publish: Publish) -> bool {
    // SAFETY: the shim passes what it fetched. What is wrong with that is said when the peer is first used.
    let Ok(newcomer) = (unsafe { address_at(address, length) }) else { return true };
    let opened = with(|plugin| {
        let worker = &mut plugin.worker;
        if has_path(worker, &newcomer) {
            return None;
        }
        let result = worker.open_network().map(|()| worker.address().clone());
        Some(result.map_err(|error| worker.context().diagnostics().error(error)))
    });
    match opened.flatten() {
        None => true,
        Some(Err(())) => false,
        Some(Ok(own)) => {
            // SAFETY: both outlive the call, and no lock is held.
            unsafe { publish(published_name(&own).as_ptr(), own.as_bytes().as_ptr(), own.as_bytes().len()) };
            true
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_second_address(address: *const u8, length: usize, name: &mut [u8; 64]) -> bool {
    // SAFETY: the shim passes what it fetched.
    let Ok(first) = (unsafe { address_at(address, length) }) else { return false };
    if !first.profile().has_closed_network() || with(|plugin| has_path(&plugin.worker, &first)) != Some(false)
    {
        return false;
    }
    let published = published_name(&first).into_bytes_with_nul();
    name[..published.len()].copy_from_slice(&published);
    true
}
