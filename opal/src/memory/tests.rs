#![allow(unsafe_code)]

use super::*;
use rustix::mm::{self, MapFlags, ProtFlags};
use std::ptr::slice_from_raw_parts;

const SIZE: usize = 1 << 20;

fn map(at: *mut u8) -> *mut u8 {
    let flags = MapFlags::PRIVATE | if at.is_null() { MapFlags::empty() } else { MapFlags::FIXED };
    // SAFETY: it replaces only a mapping that this test made.
    unsafe { mm::mmap_anonymous(at.cast(), SIZE, ProtFlags::READ | ProtFlags::WRITE, flags) }.unwrap().cast()
}

fn get(cache: &mut Cache<Range<usize>>, start: *const u8, length: usize) -> Arc<Range<usize>> {
    cache.get(slice_from_raw_parts(start, length), Access::Lend, Ok).unwrap()
}

/// One test, because a change by another thread makes every lookup miss while it lasts.
#[test]
fn a_registration_is_kept_within_bounds_and_only_while_its_pages_are() {
    let mut cache = Cache::new(Params { limit: Bytes(2 * SIZE as u64), entries: 8 });
    let memory = map(std::ptr::null_mut());
    let first = get(&mut cache, memory.wrapping_add(1), SIZE - 2);
    assert_eq!(*first, memory.addr()..memory.addr() + SIZE);
    assert_eq!(Arc::ptr_eq(&first, &get(&mut cache, memory, SIZE)), can_watch());
    assert_eq!(get(&mut cache, memory, SIZE / 2).len(), SIZE / 2, "a part gets no key to the whole");

    let changes: [fn(*mut u8); 2] = [
        |memory| _ = map(memory),
        // SAFETY: nothing relies on the contents.
        |memory| unsafe { mm::madvise(memory.cast(), 1, mm::Advice::LinuxDontNeed) }.unwrap(),
    ];
    for change in changes {
        let before = get(&mut cache, memory, SIZE);
        change(memory);
        assert!(!Arc::ptr_eq(&before, &get(&mut cache, memory, SIZE)));
    }

    let all: Vec<_> =
        (0..5).map(|_| Arc::downgrade(&get(&mut cache, map(std::ptr::null_mut()), SIZE))).collect();
    let kept = || all.iter().map(|region| region.strong_count() > 0).collect::<Vec<_>>();
    assert_eq!(kept(), [false, false, false, can_watch(), can_watch()]);

    let mut answers = vec![Ok(0..0), Err(io::ErrorKind::OutOfMemory.into())];
    assert!(cache.get(slice_from_raw_parts(memory, 8), Access::Fill, |_| answers.pop().unwrap()).is_ok());
    assert_eq!(kept(), [false; 5], "a refusal empties the cache");

    let in_a_file = b"the program's own constants";
    assert!(!Arc::ptr_eq(&get(&mut cache, in_a_file.as_ptr(), 8), &get(&mut cache, in_a_file.as_ptr(), 8)));
}
