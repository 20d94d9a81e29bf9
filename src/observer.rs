//! Turns what the engine notices into events and warnings.

use crate::agreement::Agreement;
use std::sync::Arc;
use std::time::Instant;
use weftline_bml::{Change, Observer};
use weftline_opal::{PathChange, Runtime};

const MOST_CHANGES: usize = 256;

/// The observer for the worker with this rank.
pub fn observer(runtime: &Runtime, own: u32, agreement: Agreement, log: slog::Logger) -> Observer {
    let (events, diagnostics) = (runtime.events.clone(), runtime.diagnostics.clone());
    let changes = runtime.path_changes.clone();
    let record = move |peer, path: &str, cause: Option<&str>| {
        let mut changes = changes.lock();
        if changes.len() < MOST_CHANGES {
            changes.push(PathChange {
                when: Instant::now(),
                rank: own,
                peer,
                path: path.into(),
                cause: cause.map(Into::into),
            });
        }
    };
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
            record(peer.rank(), path, Some(cause));
            events.path_changed(peer.rank(), path.into(), Some(cause.into()));
        }
        Change::PathUp { path } => {
            diagnostics.warn(format_args!("rank {own} has the path {path} to {} back", peer.profile()));
            record(peer.rank(), path, None);
            events.path_changed(peer.rank(), path.into(), None);
        }
    })
}
