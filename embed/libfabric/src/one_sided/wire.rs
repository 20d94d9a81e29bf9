//! What a call says, and which atomic operations there are.

use crate::sys;
use weftline::raw::coll::{Element, Operator, Reduction};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The bytes of one atomic operation, which is never cut.
pub const LARGEST_ATOMIC: usize = 16 << 10;
/// In an answer's label, where the offset would be.
pub const REFUSED: u64 = (1 << 56) - 1;

/// How each call begins. What is to be written follows, and then what it is compared with.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Access {
    pub key: u64,
    pub address: u64,
    pub length: u64,
    pub data: u32,
    /// Whether the target is to get a completion with `data`.
    pub has_data: u8,
    /// Whether the old bytes are the answer.
    pub fetches: u8,
    /// libfabric's codes. A plain read or write is one of bytes.
    pub operation: u8,
    pub datatype: u8,
}

/// The three sorts of atomic call.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Write,
    Fetch,
    Compare,
}

pub enum Atomic {
    Read,
    Reduce(Reduction),
    CompareSwap,
}

impl Atomic {
    /// The operation and the bytes of its element, if there is such a one.
    pub fn of(operation: u32, datatype: u32) -> Option<(Self, usize)> {
        use {Element as E, Operator::*};
        let elements = [E::I8, E::U8, E::I16, E::U16, E::I32, E::U32, E::I64, E::U64, E::F32, E::F64];
        let (element, bytes) =
            elements.into_iter().zip([1, 1, 2, 2, 4, 4, 8, 8, 4, 8]).nth(datatype as usize)?;
        let is_integer = datatype < sys::FI_FLOAT;
        let operator = match operation {
            sys::FI_ATOMIC_READ => return Some((Self::Read, bytes)),
            sys::FI_CSWAP if is_integer => return Some((Self::CompareSwap, bytes)),
            sys::FI_ATOMIC_WRITE => Replace,
            sys::FI_MIN..=sys::FI_PROD => [Min, Max, Sum, Product][operation as usize],
            sys::FI_LOR..=sys::FI_BXOR if is_integer => {
                [Or, And, BitOr, BitAnd, Xor, BitXor][(operation - sys::FI_LOR) as usize]
            }
            _ => return None,
        };
        Some((Self::Reduce(Reduction { operator, element }), bytes))
    }

    /// The bytes of an element, if a call of this form has the operation.
    pub fn element_bytes(form: Form, operation: u32, datatype: u32) -> Option<usize> {
        match (Self::of(operation, datatype)?, form) {
            ((Self::Read, bytes), Form::Fetch)
            | ((Self::Reduce(_), bytes), Form::Write | Form::Fetch)
            | ((Self::CompareSwap, bytes), Form::Compare) => Some(bytes),
            _ => None,
        }
    }
}
