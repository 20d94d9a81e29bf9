//! The handshake through the connection manager.

use super::{Connection, SetupMethod, Stage, encode};
use crate::Fault;
use crate::verbs::Verbs;
use std::time::Instant;
use weftline_common_verbs::manager::{Call, Step};

impl Verbs {
    pub(super) fn answer_request(&mut self, call: Call, said: &[u8]) {
        let admitted = postcard::from_bytes(said).ok().and_then(|hello| Some((self.admit(&hello)?, hello)));
        let Some((index, hello)) = admitted else { return call.decline() };
        let accepted = self
            .install(index, SetupMethod::Managed(call), Stage::Accepted(Instant::now()), hello.window)
            .and_then(|new| match &new.way {
                SetupMethod::Managed(call) => call.accept(&new.queue.pair, hello.common()),
                SetupMethod::Datagram { .. } => Ok(()),
            });
        accepted.unwrap_or_else(|error| self.fail(index, error.into()));
    }

    pub(super) fn advance(&mut self, index: usize, step: Step) -> Result<(), Fault> {
        let hello = self.hello(index);
        let Some(Connection { way: SetupMethod::Managed(call), queue, is_answered, .. }) =
            self.links[index].connection.as_deref_mut()
        else {
            return Ok(());
        };
        *is_answered = true;
        match (step, hello) {
            (Step::AddressKnown, _) => call.find_route()?,
            (Step::RouteKnown, Some(hello)) => {
                call.connect(&queue.pair, hello.common(), &encode(&hello))?;
                *is_answered = false;
            }
            (Step::Accepted, Some(hello)) => {
                call.establish(&queue.pair, hello.common()).map(|()| self.connected(index))?
            }
            (Step::Established, _) => self.connected(index),
            (Step::Declined, _) => self.defer(index)?,
            (Step::NoListener, _) => {
                return Err(Fault::Missed("cannot connect: nothing listens at the peer's address".into()));
            }
            (Step::Disconnected, _) => self.hung_up(index),
            (Step::Failed(why), _) => return Err(Fault::Rail(why)),
            (Step::RouteKnown | Step::Accepted | Step::Request(..) | Step::Hint, _) => {}
        }
        Ok(())
    }

    pub(super) fn defer(&mut self, index: usize) -> Result<(), Fault> {
        let now = Instant::now();
        self.close(index);
        self.links[index].declined = Some(now);
        let may_retry = self.connector.defer(index, now);
        if may_retry {
            Ok(())
        } else {
            Err(Fault::Rail(
                "cannot connect: the peer keeps rejecting the connection; raise btl_verbs_max_connections"
                    .into(),
            ))
        }
    }
}
