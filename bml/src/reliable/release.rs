//! Closing an idle connection by agreement, so that neither end takes it for a failure.
//!
//! One end asks. The other grants that once all its frames are acknowledged, and the first closes once its own are too.
//! Both may go on sending throughout. What the close cuts off goes again over a new connection, as after any reset.

use super::connection::{Connection, Release};
use super::endpoint::Endpoint;
use super::rails::Modules;
use super::wire::{self, RELEASE_GRANT, RELEASE_REQUEST};

fn is_settled(endpoint: &Endpoint) -> bool {
    endpoint.send_window.is_empty() && endpoint.receive_window.is_empty() && endpoint.reads.is_empty()
}

/// Says whether it has asked. A rail that is still connecting cannot.
pub fn ask(endpoint: &mut Endpoint, rail: usize, modules: &mut Modules) -> bool {
    let may_ask = !endpoint.rails.all[rail].connection.release.has_asked && !endpoint.has_work();
    let has_asked = may_ask && endpoint.send_control(rail, wire::release(RELEASE_REQUEST), modules);
    endpoint.rails.all[rail].connection.release.has_asked |= has_asked;
    has_asked
}

/// Takes the steps that are due, and says whether one waits for room in its module.
#[cold]
pub fn advance(endpoint: &mut Endpoint, modules: &mut Modules) -> bool {
    if !is_settled(endpoint) {
        if !endpoint.send_window.is_empty() {
            endpoint.send_window.request_ack();
        }
        return false;
    }
    endpoint.is_releasing = false;
    for index in 0..endpoint.rails.all.len() {
        let rail = &mut endpoint.rails.all[index];
        let (module, release) = (rail.module, &mut rail.connection.release);
        // The peer has sent more since, and closing could cut off the acknowledgement.
        if release.granted_at.is_some_and(|expected| expected != endpoint.receive_window.expected) {
            *release = Release { has_asked: false, granted_at: None, ..*release };
        }
        if release.granted_at.is_some() {
            modules[module].quiesce(endpoint.rails.peer);
            finish(endpoint, module);
            continue;
        }
        let is_sent =
            release.owes_grant && endpoint.send_control(index, wire::release(RELEASE_GRANT), modules);
        let release = &mut endpoint.rails.all[index].connection.release;
        release.has_granted |= is_sent;
        release.owes_grant &= !is_sent;
        endpoint.is_releasing |= release.owes_grant;
    }
    endpoint.is_releasing
}

/// Whether the end of this module's connection is one that was agreed on.
pub fn is_expected(endpoint: &mut Endpoint, module: usize) -> bool {
    endpoint.rails.of_module(module).is_some_and(|rail| rail.connection.release.has_granted)
}

/// The connection is closed. The peer's close frame needs one, so without any its end says nothing.
pub fn finish(endpoint: &mut Endpoint, module: usize) {
    endpoint.take_back(module);
    if let Some(rail) = endpoint.rails.of_module(module) {
        rail.connection.retire();
    }
    endpoint.has_heard &= endpoint.rails.connections().any(Connection::is_established);
    if endpoint.rails.is_dormant() {
        endpoint.send_window.shrink();
        endpoint.receive_window.shrink();
    }
}
