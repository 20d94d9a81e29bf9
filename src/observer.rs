//! Turns what the engine notices into events and warnings.

use crate::agreement::Agreement;
use std::sync::Arc;
use weftline_bml::{Change, Observer};
use weftline_opal::Runtime;

/// The observer for the worker with this rank.
pub fn observer(runtime: &Runtime, own: u32, agreement: Agreement, log: slog::Logger) -> Observer {
    let (events, diagnostics) = (runtime.events.clone(), runtime.diagnostics.clone());
    Arc::new(move |peer, change| match change {
        Change::Connected { path } => {
            agreement.check(peer).iter().for_each(|difference| diagnostics.warn(difference));
            events.peer_connected(peer.rank(), path.into());
        }
        Change::Lost(fault) => {
            slog::info!(log, "lost {}: {fault}", peer.profile());
            events.peer_lost(peer.rank(), fault.to_string());
        }
        Change::PathDown { path, cause } => {
            diagnostics.warn(format_args!("rank {own} lost the path {path} to {}: {cause}", peer.profile()));
            events.path_changed(peer.rank(), path.into(), Some(cause.into()));
        }
        Change::PathUp { path } => {
            diagnostics.warn(format_args!("rank {own} has the path {path} to {} back", peer.profile()));
            events.path_changed(peer.rank(), path.into(), None);
        }
    })
}
