//! Weftline as a libfabric provider, for MPICH and its descendants.
//!
//! Each endpoint is a worker. The files in `calls` are libfabric's tables: they turn C's arguments into calls on the state
//! of a domain, which the other files keep.

mod calls;
mod completions;
mod courier;
mod domain;
mod endpoint;
mod flags;
mod hints;
mod library;
mod messages;
mod one_sided;
mod pieces;
mod requests;
mod settings;
mod sys;
mod untagged;
mod vector;
mod waiting;
