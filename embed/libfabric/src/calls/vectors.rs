//! Address vectors.

use super::object::{Member, Object, join, leave, status, table, with_member};
use crate::flags::{ANY_ADDRESS, Error, FI_EVENT, FI_SYNC_ERR, require};
use crate::sys::{
    FI_AV_TABLE, FI_AV_UNSPEC, FI_CLASS_AV, fi_av_attr, fi_ops, fi_ops_av, fid, fid_av, fid_domain,
};
use crate::vector::Vector;
use std::ffi::{c_char, c_int, c_void};
use weftline::Context;
use weftline::raw::Locator;

type Name = [u8; Locator::LENGTH];

pub unsafe extern "C" fn open(
    domain: *mut fid_domain,
    wanted: *mut fi_av_attr,
    place: *mut *mut fid_av,
    context: *mut c_void,
) -> c_int {
    let wanted = &mut *wanted;
    if !wanted.name.is_null() || wanted.flags & FI_EVENT != 0 {
        return -Error::UNSUPPORTED.0;
    }
    if wanted.type_ == FI_AV_UNSPEC {
        wanted.type_ = FI_AV_TABLE;
    }
    let ops = table!(fi_ops_av { insert: insert, remove: remove, lookup: look_up, straddr: describe });
    let vector = Object {
        public: fid_av { ops, ..Default::default() },
        own: join(domain, |state| state.vectors.insert(Vector::default())),
    };
    vector.hand_out(FI_CLASS_AV, table!(fi_ops { close: close }), context, place);
    0
}

unsafe extern "C" fn close(vector: *mut fid) -> c_int {
    leave::<fid_av>(vector, |state, index| {
        require(state.endpoints.iter().all(|(_, endpoint)| endpoint.vector != Some(index)), Error::BUSY)?;
        state.vectors.remove(index);
        Ok(())
    })
}

/// Rank 0's address marks the files of the job's hooks. An MPI inserts its name first, or right after its own.
fn meet_rank_0(context: &Context, first: &Locator) {
    let address = context.has_hooks().then(|| first.fetch(context.peer_timeout()));
    if let Some(address) = address.and_then(Result::ok).filter(|address| address.rank() == 0) {
        context.meet_rank_0(&address);
    }
}

unsafe extern "C" fn insert(
    vector: *mut fid_av,
    names: *const c_void,
    count: usize,
    addresses: *mut u64,
    flags: u64,
    errors: *mut c_void,
) -> c_int {
    let context = &Object::<fid_av, Member>::own(vector).domain.context;
    let mut inserted = 0;
    for number in 0..count {
        let locator = Locator::from_bytes(&*names.cast::<Name>().add(number)).ok();
        let address =
            locator.clone().map(|name| with_member(vector, |state, index| state.vectors[index].insert(name)));
        if !addresses.is_null() {
            addresses.add(number).write(address.map_or(ANY_ADDRESS, |address| address as u64));
        }
        if flags & FI_SYNC_ERR != 0 {
            errors.cast::<c_int>().add(number).write(if address.is_some() { 0 } else { libc::EINVAL });
        }
        if let (Some(first), Some(0 | 1)) = (&locator, address) {
            meet_rank_0(context, first);
        }
        inserted += c_int::from(address.is_some());
    }
    inserted
}

unsafe extern "C" fn remove(vector: *mut fid_av, addresses: *mut u64, count: usize, _: u64) -> c_int {
    status(with_member(vector, |state, index| {
        let vector = &mut state.vectors[index];
        for address in (0..count).map(|number| *addresses.add(number) as usize) {
            vector.remove(address).ok_or(Error::INVALID)?;
            let bound = state.endpoints.iter_mut().filter(|(_, endpoint)| endpoint.vector == Some(index));
            for peer in bound.filter_map(|(_, endpoint)| endpoint.peers.get_mut(address)) {
                *peer = None;
            }
        }
        Ok(())
    }))
}

/// Copies as much as fits, and says how much there is.
pub unsafe fn give_bytes(bytes: &[u8], into: *mut c_void, room: *mut usize) {
    if *room > 0 {
        bytes.as_ptr().copy_to(into.cast(), bytes.len().min(*room));
    }
    room.write(bytes.len());
}

unsafe extern "C" fn look_up(
    vector: *mut fid_av,
    address: u64,
    into: *mut c_void,
    room: *mut usize,
) -> c_int {
    let name =
        with_member(vector, |state, index| Some(state.vectors[index].get(address as usize)?.to_bytes()));
    status(name.map(|name| give_bytes(&name, into, room)).ok_or(Error::INVALID))
}

/// It leaves out the key.
unsafe extern "C" fn describe(
    _: *mut fid_av,
    name: *const c_void,
    into: *mut c_char,
    room: *mut usize,
) -> *const c_char {
    let worker = Locator::from_bytes(&*name.cast::<Name>())
        .map_or(0, |locator| u128::from_be_bytes(locator.worker().0));
    let (text, fits) = (format!("weftline://{worker:032x}\0"), *room);
    give_bytes(text.as_bytes(), into.cast(), room);
    if (1..text.len()).contains(&fits) {
        into.add(fits - 1).write(0);
    }
    into
}
