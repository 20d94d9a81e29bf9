//! Serving a worker's address to peers that know only its short locator.

use crate::{Error, Result, Worker};
use weftline_opal::interfaces;
use weftline_opal::locator::Server;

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
}
