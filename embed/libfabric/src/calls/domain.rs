//! Domains and their registered memory.

use super::object::{Object, status, table};
use super::{atomics, endpoint, queues, vectors};
use crate::domain::Domain;
use crate::flags::{Error, require};
use crate::one_sided::Region;
use crate::settings;
use crate::sys::*;
use std::collections::hash_map::Entry;
use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use weftline::Context;

type Handle = Object<fid_domain, Arc<Domain>>;
type RegionHandle = Object<fid_mr, (Arc<Domain>, Option<u64>)>;

pub unsafe extern "C" fn open(
    _: *mut fid_fabric,
    info: *mut fi_info,
    place: *mut *mut fid_domain,
    context: *mut c_void,
) -> c_int {
    let is_basic = (*(*info).domain_attr).mr_mode == FI_MR_BASIC as c_int;
    let make = || -> Result<_, Box<dyn std::error::Error>> {
        Ok(Domain::new(Context::new(settings::config())?, is_basic)?)
    };
    let own = match make() {
        Ok(own) => Arc::new(own),
        Err(error) => {
            let job = settings::job();
            weftline::raw::Diagnostics::new(&job.name, "", job.rank).error(error);
            return -Error::INVALID.0;
        }
    };
    let ops = table!(fi_ops_domain {
        av_open: vectors::open,
        cq_open: queues::open_queue,
        cntr_open: queues::open_counter,
        endpoint: endpoint::open,
        query_atomic: atomics::query,
    });
    let mr = table!(fi_ops_mr { reg: register, regv: register_pieces, regattr: register_described });
    let public = fid_domain { ops, mr, ..Default::default() };
    Object { public, own }.hand_out(
        FI_CLASS_DOMAIN,
        table!(fi_ops { close: close, bind: bind }),
        context,
        place,
    );
    0
}

unsafe extern "C" fn bind(_: *mut fid, to: *mut fid, flags: u64) -> c_int {
    status(require((*to).fclass == FI_CLASS_EQ as usize && flags == 0, Error::UNSUPPORTED))
}

unsafe extern "C" fn close(domain: *mut fid) -> c_int {
    status(require(Arc::strong_count(Handle::own(domain)) == 1, Error::BUSY).map(|()| Handle::free(domain)))
}

/// Memory that no peer may reach needs no key.
unsafe extern "C" fn register(
    domain: *mut fid,
    start: *const c_void,
    length: usize,
    rights: u64,
    _offset: u64,
    wanted_key: u64,
    flags: u64,
    place: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    static LAST_KEY: AtomicU64 = AtomicU64::new(0);
    if flags != 0 {
        return -Error::BAD_FLAGS.0;
    }
    let (domain, start) = (Handle::own(domain).clone(), start.expose_provenance());
    let (key, origin) =
        if domain.is_basic { (LAST_KEY.fetch_add(1, Relaxed) + 1, start as u64) } else { (wanted_key, 0) };
    let is_remote = rights & u64::from(FI_REMOTE_READ | FI_REMOTE_WRITE) != 0;
    if is_remote {
        match domain.regions.lock().entry(key) {
            Entry::Vacant(entry) => _ = entry.insert(Region { start, length, origin, rights }),
            Entry::Occupied(_) => return -libc::ENOKEY,
        }
    }
    let region =
        Object { public: fid_mr { key, ..Default::default() }, own: (domain, is_remote.then_some(key)) };
    region.hand_out(FI_CLASS_MR, table!(fi_ops { close: close_region }), context, place);
    0
}

unsafe extern "C" fn register_pieces(
    domain: *mut fid,
    pieces: *const iovec,
    count: usize,
    rights: u64,
    offset: u64,
    key: u64,
    flags: u64,
    place: *mut *mut fid_mr,
    context: *mut c_void,
) -> c_int {
    if count != 1 {
        return -Error::INVALID.0;
    }
    register(domain, (*pieces).iov_base, (*pieces).iov_len, rights, offset, key, flags, place, context)
}

unsafe extern "C" fn register_described(
    domain: *mut fid,
    wanted: *const fi_mr_attr,
    flags: u64,
    place: *mut *mut fid_mr,
) -> c_int {
    let fi_mr_attr { mr_iov, iov_count, access, offset, requested_key, context, .. } = *wanted;
    register_pieces(domain, mr_iov, iov_count, access, offset, requested_key, flags, place, context)
}

unsafe extern "C" fn close_region(region: *mut fid) -> c_int {
    if let (domain, Some(key)) = RegionHandle::own(region) {
        domain.regions.lock().remove(key);
    }
    RegionHandle::free(region);
    0
}
