//! The memory that is attached to a dynamic window.

use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges of addresses, none of which overlap.
#[derive(Default)]
pub struct Attached {
    ends: BTreeMap<usize, usize>,
    /// Those of no bytes, which can only be detached.
    empty: Vec<usize>,
}

impl Attached {
    /// False if it overlaps another.
    pub fn add(&mut self, range: Range<usize>) -> bool {
        if range.is_empty() {
            self.empty.push(range.start);
            return true;
        }
        let is_free = self.ends.range(..range.end).next_back().is_none_or(|(_, &end)| end <= range.start);
        is_free && self.ends.insert(range.start, range.end).is_none()
    }

    /// False if none begins there.
    pub fn remove(&mut self, start: usize) -> bool {
        if let Some(index) = self.empty.iter().position(|&empty| empty == start) {
            self.empty.swap_remove(index);
            return true;
        }
        self.ends.remove(&start).is_some()
    }

    /// Whether every byte is attached, in one range or in several that touch.
    pub fn holds(&self, Range { mut start, end }: Range<usize>) -> bool {
        while start < end {
            match self.ends.range(..=start).next_back() {
                Some((_, &next)) if next > start => start = next,
                _ => return false,
            }
        }
        true
    }
}

#[test]
fn only_attached_bytes_are_held() {
    let mut attached = Attached::default();
    assert!(
        attached.add(100..200) && attached.add(200..250) && attached.add(300..300) && attached.add(251..260)
    );
    assert!(!attached.add(199..201) && !attached.add(50..101) && !attached.add(0..1000));
    assert!(attached.holds(100..250) && attached.holds(259..260));
    assert!(!attached.holds(99..101) && !attached.holds(240..252) && !attached.holds(300..301));
    assert!(attached.remove(200) && attached.remove(300) && !attached.remove(150));
    assert!(!attached.holds(199..201));
}
