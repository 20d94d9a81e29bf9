//! An address vector: the names that a caller has inserted, by their addresses.

use std::collections::BTreeSet;
use weftline::raw::Locator;

/// An address is an index, in a table and in a map alike.
#[derive(Default)]
pub struct Vector {
    names: Vec<Option<Locator>>,
    free: BTreeSet<usize>,
}

impl Vector {
    /// Gives the name the lowest free address, which a caller of a table works out for itself.
    pub fn insert(&mut self, name: Locator) -> usize {
        let Some(address) = self.free.pop_first() else {
            self.names.push(Some(name));
            return self.names.len() - 1;
        };
        self.names[address] = Some(name);
        address
    }

    pub fn remove(&mut self, address: usize) -> Option<Locator> {
        let name = self.names.get_mut(address)?.take()?;
        self.free.insert(address);
        Some(name)
    }

    pub fn get(&self, address: usize) -> Option<&Locator> {
        self.names.get(address)?.as_ref()
    }
}
