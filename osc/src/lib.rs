//! Windows: one-sided access to the memory of a group.

pub mod action;
pub mod control;
pub mod error;
pub mod heap;
pub mod layout;
pub mod locality;
pub mod origin;
pub mod service;
pub mod wire;
