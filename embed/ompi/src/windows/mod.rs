//! Windows. `shim/windows.h` declares these functions.

mod access;
mod codes;
mod epochs;
mod lifecycle;
