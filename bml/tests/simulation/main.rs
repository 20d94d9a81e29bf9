//! Endpoints on a simulated network. Every failure names its seed.

mod cables;
mod cluster;
mod job;
mod network;
mod one_sided;
mod outages;
