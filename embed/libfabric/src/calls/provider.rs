//! The provider's entry, `fi_getinfo`, and the fabric.

use super::object::{Object, table};
use super::{domain, events};
use crate::hints::{Hints, NAME};
use crate::library::{self, PROVIDER, library};
use crate::settings;
use crate::sys::*;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;

#[unsafe(no_mangle)]
unsafe extern "C" fn fi_prov_ini() -> *mut fi_provider {
    let Some(library) = library() else { return std::ptr::null_mut() };
    let [major, minor] = [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR")]
        .map(|part| part.parse().unwrap_or(0_u32));
    let provider = Box::into_raw(Box::new(fi_provider {
        version: major << 16 | minor,
        // A caller of a later version would skip the provider.
        fi_version: library.fi_version(),
        name: NAME.as_ptr(),
        getinfo: Some(get_info),
        fabric: Some(open_fabric),
        cleanup: None,
        ..Default::default()
    }));
    PROVIDER.store(provider, Relaxed);
    settings::define_parameters();
    provider
}

/// Before 1.5, an error entry was shorter than the one that the provider writes.
const OLDEST_VERSION: u32 = 1 << 16 | 5;

unsafe extern "C" fn get_info(
    version: u32,
    node: *const c_char,
    service: *const c_char,
    _flags: u64,
    hints: *const fi_info,
    place: *mut *mut fi_info,
) -> c_int {
    let hints = Hints::read(hints);
    let is_addressed = !node.is_null() || !service.is_null();
    let objection = is_addressed.then(|| "it has no hosts and ports; exchange names from fi_getname".into());
    let too_old =
        (version < OLDEST_VERSION).then(|| "it needs version 1.5 of the interface or a later one".into());
    if let Some(why) = too_old.or(objection).or_else(|| hints.objection()) {
        library::log(&format!("weftline declines, because {why}"));
        return -libc::ENODATA;
    }
    let Some(info) = library().and_then(|library| library.fi_dupinfo(std::ptr::null()).as_mut()) else {
        return -libc::ENOMEM;
    };
    hints.answer(info);
    place.write(info);
    0
}

unsafe extern "C" fn open_fabric(
    wanted: *mut fi_fabric_attr,
    place: *mut *mut fid_fabric,
    context: *mut c_void,
) -> c_int {
    let ops = table!(fi_ops_fabric { domain: domain::open, eq_open: events::open });
    let public = fid_fabric { ops, api_version: (*wanted).api_version, ..Default::default() };
    Object { public, own: () }.hand_out(FI_CLASS_FABRIC, table!(fi_ops { close: close }), context, place);
    0
}

unsafe extern "C" fn close(fabric: *mut fid) -> c_int {
    Object::<fid_fabric, ()>::free(fabric);
    0
}
