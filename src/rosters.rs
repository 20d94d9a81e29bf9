//! Who may send on the context of each group that has received from any source.

use crate::Rank;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use weftline_pml::Engine;

/// On any other context, every rank of the job may.
#[derive(Clone, Default)]
pub(crate) struct Rosters(Arc<Mutex<HashMap<u32, Weak<[Rank]>>>>);

impl Rosters {
    pub fn add(&self, context: u32, members: &Arc<[Rank]>, engine: &mut Engine) {
        let mut all = self.0.lock();
        if all.contains_key(&context) {
            return;
        }
        if all.len() == all.capacity() {
            all.retain(|_, members| members.strong_count() > 0);
        }
        all.insert(context, Arc::downgrade(members));
        let this = self.clone();
        engine.set_membership(Box::new(move |context, profile| {
            this.members(context).is_none_or(|members| members.contains(&Rank(profile.rank)))
        }));
    }

    pub fn members(&self, context: u32) -> Option<Arc<[Rank]>> {
        self.0.lock().get(&context)?.upgrade()
    }
}
