//! Whole jobs of real processes, over the installation that `cargo xtask test` makes.

#[macro_use]
mod lab;

mod api;
mod components;
mod embedding;
mod fabric;
mod faults;
mod hooks;
mod launcher;
mod libfabric;
mod network;
mod open_mpi;
mod parameters;
mod verbs;
