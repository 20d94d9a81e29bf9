//! The structures of `weftline_btl.h`, which documents them.

use crate::Header;
use std::ffi::{c_char, c_int, c_void};

pub const VERSION: u32 = 1;
pub const SYMBOL: &str = "weft_btl_table";

#[repr(C)]
pub struct Param {
    pub name: *const c_char,
    pub fallback: *const c_char,
    pub help: *const c_char,
    pub kind: u32,
    pub min: i64,
    pub max: i64,
}

#[repr(C)]
pub struct Value {
    pub number: i64,
    pub text: *const c_char,
}

#[repr(C)]
pub struct Card {
    pub size: usize,
    pub rail: [u8; 64],
    pub fabric: [u8; 64],
    pub reach: u32,
    pub abilities: u32,
    pub latency_ns: u32,
    pub overhead_ns: u32,
    pub bandwidth_mbps: u32,
    pub exclusivity: u32,
    pub frame_limit: usize,
    pub eager_limit: usize,
    pub descriptor: c_int,
    pub contact_length: usize,
    pub contact: [u8; 256],
    pub reason: [u8; 256],
}

#[repr(C)]
pub struct Sink<'a> {
    pub size: usize,
    pub frame: unsafe extern "C" fn(&mut Self, u32, &Header, *const u8, usize) -> bool,
    pub introduced: unsafe extern "C" fn(&mut Self, *const u8, usize) -> u32,
    pub down: unsafe extern "C" fn(&mut Self, u32, u32, *const c_char),
    /// Past `size`, and ours alone.
    pub inner: &'a mut dyn crate::Sink,
}

pub type State = *mut c_void;

#[repr(C)]
pub struct Table {
    pub size: u32,
    pub version: u32,
    pub name: *const c_char,
    pub release: *const c_char,
    pub params: *const Param,
    pub param_count: usize,
    pub open: Option<unsafe extern "C" fn(*const Value, u32, *mut Card) -> State>,
    pub close: Option<unsafe extern "C" fn(State)>,
    pub start: Option<unsafe extern "C" fn(State, *const u8, usize)>,
    pub connect: Option<unsafe extern "C" fn(State, u32, *const u8, usize)>,
    pub send: Option<unsafe extern "C" fn(State, u32, &Header, *const u8, usize) -> bool>,
    pub poll: Option<unsafe extern "C" fn(State, &mut Sink<'_>) -> bool>,
    pub quiesce: Option<unsafe extern "C" fn(State, u32)>,
    pub flush: Option<unsafe extern "C" fn(State) -> bool>,
    pub arm: Option<unsafe extern "C" fn(State) -> bool>,
    pub disarm: Option<unsafe extern "C" fn(State)>,
}

// SAFETY: a table is constant, as is all that it points to.
unsafe impl Sync for Table {}
