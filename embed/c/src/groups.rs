//! Groups: making, splitting and freeing them, and who their members are.

use crate::codes::{Result, WEFT_OK, given, guard};
use crate::worker::weft_worker;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use weftline::{Error, Group, Rank};

/// Some ranks of a joined job. Its calls take its own ranks, which count from 0.
///
/// Every member makes the same calls on it in the same order, with the same root and lengths, and each returns once this
/// member's part is done. Lengths count bytes. Two buffers of one call do not overlap, unless that is allowed here.
pub struct weft_group(pub(crate) Group);

type Place<'a> = Option<&'a mut MaybeUninit<Box<weft_group>>>;

/// Makes a group of all ranks, together with every other rank.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_new(
    worker: Option<&mut weft_worker>,
    group: Option<&mut MaybeUninit<Box<weft_group>>>,
) -> c_int {
    guard(|| make(group, || Ok(given(worker, "worker")?.world()?.group()?)))
}

fn make(place: Place<'_>, make: impl FnOnce() -> Result<Group>) -> Result {
    given(place, "new group")?.write(Box::new(weft_group(make()?)));
    Ok(WEFT_OK)
}

/// Makes one for each colour, and gives this member's. Its ranks follow the keys, and then the ranks in `group`. With one
/// colour and one key it is a duplicate.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_split(
    worker: Option<&mut weft_worker>,
    group: Option<&mut weft_group>,
    color: u32,
    key: i32,
    part: Option<&mut MaybeUninit<Box<weft_group>>>,
) -> c_int {
    guard(|| {
        make(part, || Ok(given(group, "group")?.0.split(given(worker, "worker")?.inner()?, color, key)?))
    })
}

/// Frees it here, without waiting for the others. It takes null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_free(group: Option<Box<weft_group>>) {
    drop(group);
}

/// This member's rank, or 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_rank(group: Option<&weft_group>) -> u32 {
    group.map_or(0, |group| group.0.rank().0)
}

/// The number of members, or 0 for null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_size(group: Option<&weft_group>) -> u32 {
    group.map_or(0, |group| group.0.size())
}

/// Stores a member's rank in the job, which messages take.
#[unsafe(no_mangle)]
pub extern "C" fn weft_group_member(
    group: Option<&weft_group>,
    member: u32,
    rank: Option<&mut MaybeUninit<u32>>,
) -> c_int {
    guard(|| {
        let group = &given(group, "group")?.0;
        given(rank, "rank")?.write(group.members()[index(group, member)?].0);
        Ok(WEFT_OK)
    })
}

pub(crate) fn index(group: &Group, rank: u32) -> Result<usize> {
    if rank < group.size() { Ok(rank as usize) } else { Err(Error::BadRank(Rank(rank)).into()) }
}
