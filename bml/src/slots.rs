//! A slab whose keys go stale when their entry is removed, so that a peer or a caller can hold one.

use slab::Slab;

/// Values by key.
pub struct Slots<T> {
    entries: Slab<(u32, T)>,
    generation: u32,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { entries: Slab::new(), generation: 0 }
    }
}

/// A key is a generation above an index. Its top two bits are clear, for the caller's own use.
#[inline(always)]
fn key(generation: u32, index: usize) -> u64 {
    u64::from(generation) << 32 | index as u64
}

/// The dense index in a key, for tables that run beside the slab.
#[inline(always)]
pub fn index(key: u64) -> u32 {
    key as u32
}

#[allow(missing_docs, reason = "the methods are those of any map")]
impl<T> Slots<T> {
    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u64 {
        self.generation = self.generation.wrapping_add(2) & (u32::MAX >> 2) | 1;
        key(self.generation, self.entries.insert((self.generation, value)))
    }

    #[inline(always)]
    pub fn get(&mut self, key: u64) -> Option<&mut T> {
        let (generation, value) = self.entries.get_mut(index(key) as usize)?;
        (*generation == (key >> 32) as u32).then_some(value)
    }

    #[inline(always)]
    pub fn remove(&mut self, key: u64) -> Option<T> {
        self.get(key)?;
        self.entries.try_remove(index(key) as usize).map(|(_, value)| value)
    }

    /// The key and entry at a dense index.
    #[inline(always)]
    pub fn at(&mut self, index: u32) -> Option<(u64, &mut T)> {
        self.entries
            .get_mut(index as usize)
            .map(|(generation, value)| (key(*generation, index as usize), value))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.entries.iter().map(|(index, (generation, value))| (key(*generation, index), value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (u64, &mut T)> {
        self.entries.iter_mut().map(|(index, (generation, value))| (key(*generation, index), value))
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.entries.retain(|_, (_, value)| keep(value));
    }

    pub fn keys_where(&self, mut wanted: impl FnMut(&T) -> bool) -> Vec<u64> {
        self.iter().filter(|(_, value)| wanted(value)).map(|(key, _)| key).collect()
    }
}
