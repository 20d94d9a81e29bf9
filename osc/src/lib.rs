//! Windows: one-sided access to the memory of a group.

pub mod action;
pub mod error;
pub mod layout;
