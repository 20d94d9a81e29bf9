//! Peers that are known by a short locator until they are first used.

use crate::{Address, Error, Rank, Result, Worker};
use std::collections::HashMap;
use weftline_opal::interfaces;
use weftline_opal::locator::{Locator, Server};

#[doc(hidden)]
impl Worker {
    /// Gives out this worker's present address to whoever has the server's locator. Start one at most.
    pub fn start_locator(&self) -> Result<Server> {
        self.context().with_environment(|env| {
            let mut allowed = Vec::new();
            if !env.runtime.job.one_host {
                let all = interfaces::all().map_err(Error::io)?;
                allowed = interfaces::allowed(env, &all).map_err(Error::parameter)?;
            }
            // Only about three addresses fit.
            allowed.sort_by_key(|interface| (interface.is_loopback(), interface.is_bridge));
            let first_addresses = allowed.iter().filter_map(|interface| interface.addresses.first());
            let addresses = first_addresses.map(|address| address.addr());
            Server::start(self.address(), addresses, &env.runtime.helper).map_err(Error::io)
        })
    }

    /// Makes peers known by their locators. The first use of each waits for its address.
    pub fn set_locators(&mut self, locators: HashMap<Rank, Locator>) {
        let timeout = self.context().peer_timeout();
        self.directory = Some(Box::new(move |rank| -> Result<Address> {
            let fetched = locators.get(&rank).ok_or(Error::BadRank(rank))?.fetch(timeout);
            fetched.map_err(|cause| Error::PeerLost {
                rank,
                host: "an unknown host".into(),
                cause: cause.to_string(),
            })
        }));
    }
}
