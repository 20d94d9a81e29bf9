//! Whole jobs of real processes, over the installation that `cargo xtask test` makes.
#![allow(clippy::float_arithmetic, reason = "this is a program, not a library")]

#[macro_use]
mod lab;

mod api;
mod builds;
mod collectives;
mod comings;
mod components;
mod embedding;
mod endpoints;
mod fabric;
mod fallback;
mod faults;
mod groups;
mod guard;
mod guest;
mod hooks;
mod inspection;
mod launcher;
mod libfabric;
mod limits;
mod mpirun;
mod network;
mod one_sided;
mod open_mpi;
mod panics;
mod parameters;
mod provider;
mod released;
mod selftest;
mod stand_ins;
mod timing;
mod verbs;
mod windows;
