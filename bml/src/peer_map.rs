//! A table with an entry for each peer in use. A peer that is only known costs a pointer at most.

use weftline_btl::PeerId;

/// Values by peer, found without hashing.
pub struct PeerMap<T>(Vec<Option<Box<T>>>);

impl<T> Default for PeerMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

#[allow(missing_docs, reason = "the methods are those of any map")]
impl<T> PeerMap<T> {
    #[inline(always)]
    pub fn get(&self, peer: PeerId) -> Option<&T> {
        self.0.get(peer.index())?.as_deref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, peer: PeerId) -> Option<&mut T> {
        self.0.get_mut(peer.index())?.as_deref_mut()
    }

    fn entry(&mut self, peer: PeerId) -> &mut Option<Box<T>> {
        if self.0.len() <= peer.index() {
            self.0.resize_with(peer.index() + 1, || None);
        }
        &mut self.0[peer.index()]
    }

    pub fn insert(&mut self, peer: PeerId, value: T) -> &mut T {
        self.entry(peer).insert(Box::new(value))
    }

    pub fn get_or_default(&mut self, peer: PeerId) -> &mut T
    where
        T: Default,
    {
        self.entry(peer).get_or_insert_default()
    }

    pub fn remove(&mut self, peer: PeerId) -> Option<T> {
        self.0.get_mut(peer.index())?.take().map(|value| *value)
    }

    pub fn iter(&self) -> impl Iterator<Item = (PeerId, &T)> {
        (0..).zip(&self.0).filter_map(|(index, entry)| Some((PeerId(index), entry.as_deref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (PeerId, &mut T)> {
        (0..).zip(&mut self.0).filter_map(|(index, entry)| Some((PeerId(index), entry.as_deref_mut()?)))
    }
}
