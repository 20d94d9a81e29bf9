//! Windows and active messages.

mod errors;
