//! One first-in, first-out queue of slots for each pattern.

use super::Pattern;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Ends {
    first: u32,
    last: u32,
}

#[derive(Clone, Copy)]
struct Neighbours {
    before: u32,
    after: u32,
}

const EMPTY: Ends = Ends { first: NONE, last: NONE };

pub struct Queues {
    /// One queue lives outside the table, so that a program that uses one pattern at a time never hashes.
    front: (Pattern, Ends),
    table: HashMap<Pattern, Ends>,
    links: Vec<Neighbours>,
}

impl Default for Queues {
    fn default() -> Self {
        Self { front: (Pattern::new(0, None, None), EMPTY), table: HashMap::new(), links: Vec::new() }
    }
}

impl Queues {
    #[inline(always)]
    fn in_front(&self, pattern: Pattern) -> bool {
        self.front.1.first != NONE && self.front.0 == pattern
    }

    #[inline(always)]
    pub fn first(&self, pattern: Pattern) -> Option<u32> {
        if self.in_front(pattern) {
            Some(self.front.1.first)
        } else if self.table.is_empty() {
            None
        } else {
            self.first_in_table(pattern)
        }
    }

    #[inline(never)]
    fn first_in_table(&self, pattern: Pattern) -> Option<u32> {
        self.table.get(&pattern).map(|ends| ends.first)
    }

    pub fn after(&self, slot: u32) -> Option<u32> {
        Some(self.links[slot as usize].after).filter(|&after| after != NONE)
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, slot: u32) {
        let before = if self.in_front(pattern) {
            std::mem::replace(&mut self.front.1.last, slot)
        } else if self.front.1.first == NONE && self.first(pattern).is_none() {
            self.front = (pattern, Ends { first: slot, last: slot });
            NONE
        } else {
            self.push_in_table(pattern, slot)
        };
        if before != NONE {
            self.links[before as usize].after = slot;
        }
        super::set(&mut self.links, slot, Neighbours { before, after: NONE });
    }

    #[inline(never)]
    fn push_in_table(&mut self, pattern: Pattern, slot: u32) -> u32 {
        std::mem::replace(
            &mut self.table.entry(pattern).or_insert(Ends { first: slot, last: NONE }).last,
            slot,
        )
    }

    /// `slot` must be in the queue of `pattern`.
    #[inline(always)]
    pub fn remove(&mut self, pattern: Pattern, slot: u32) {
        let neighbours = self.links[slot as usize];
        if neighbours.before != NONE {
            self.links[neighbours.before as usize].after = neighbours.after;
        }
        if neighbours.after != NONE {
            self.links[neighbours.after as usize].before = neighbours.before;
        }
        if self.in_front(pattern) {
            self.front.1.skip(neighbours)
        } else {
            self.remove_in_table(pattern, neighbours)
        }
    }

    #[inline(never)]
    fn remove_in_table(&mut self, pattern: Pattern, neighbours: Neighbours) {
        if let Entry::Occupied(mut ends) = self.table.entry(pattern) {
            ends.get_mut().skip(neighbours);
            if ends.get().first == NONE {
                ends.remove();
            }
        }
    }
}

impl Ends {
    #[inline(always)]
    fn skip(&mut self, Neighbours { before, after }: Neighbours) {
        if before == NONE {
            self.first = after;
        }
        if after == NONE {
            self.last = before;
        }
    }
}
