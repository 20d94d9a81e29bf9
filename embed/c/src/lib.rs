//! The C API. The doc comments here become `include/weftline.h`, whose first lines state what every caller promises.
//!
//! Arguments are references wherever C has a pointer to one value, so that only arrays and strings need `unsafe`.
#![allow(
    non_camel_case_types,
    clippy::missing_safety_doc,
    reason = "the names and the contract are the header's"
)]

mod active;
mod codes;
mod collectives;
mod config;
mod events;
mod groups;
mod handles;
mod messages;
mod operators;
mod requests;
mod windows;
mod worker;

#[global_allocator]
static ALLOCATOR: weftline::raw::NamingLimits = weftline::raw::NamingLimits;
