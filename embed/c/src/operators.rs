//! The arithmetic of windows and collectives.

use crate::codes::{Result, wrong};
use std::ffi::c_int;
use weftline::raw::coll::{Element, Operator, Reduction};

/// The operators. The element becomes the source; this one is only for weft_accumulate.
pub const WEFT_REPLACE: c_int = 0;
/// Integers wrap round.
pub const WEFT_SUM: c_int = 1;
/// Integers wrap round.
pub const WEFT_PRODUCT: c_int = 2;
/// The smaller.
pub const WEFT_MIN: c_int = 3;
/// The larger.
pub const WEFT_MAX: c_int = 4;
/// For integers.
pub const WEFT_BIT_AND: c_int = 5;
/// For integers.
pub const WEFT_BIT_OR: c_int = 6;
/// For integers.
pub const WEFT_BIT_XOR: c_int = 7;

/// The types of elements: int32_t.
pub const WEFT_INT32: c_int = 0;
/// int64_t.
pub const WEFT_INT64: c_int = 1;
/// uint32_t.
pub const WEFT_UINT32: c_int = 2;
/// uint64_t.
pub const WEFT_UINT64: c_int = 3;
/// float.
pub const WEFT_FLOAT: c_int = 4;
/// double.
pub const WEFT_DOUBLE: c_int = 5;

/// With the bytes of an element.
pub(crate) fn reduction(operation: c_int, kind: c_int) -> Result<(Reduction, usize)> {
    let (element, bytes) = match kind {
        WEFT_INT32 => (Element::I32, 4),
        WEFT_INT64 => (Element::I64, 8),
        WEFT_UINT32 => (Element::U32, 4),
        WEFT_UINT64 => (Element::U64, 8),
        WEFT_FLOAT => (Element::F32, 4),
        WEFT_DOUBLE => (Element::F64, 8),
        _ => return Err(wrong("there is no such type")),
    };
    let operator = match (operation, kind) {
        (WEFT_REPLACE, _) => Operator::Replace,
        (WEFT_SUM, _) => Operator::Sum,
        (WEFT_PRODUCT, _) => Operator::Product,
        (WEFT_MIN, _) => Operator::Min,
        (WEFT_MAX, _) => Operator::Max,
        (WEFT_BIT_AND, ..WEFT_FLOAT) => Operator::BitAnd,
        (WEFT_BIT_OR, ..WEFT_FLOAT) => Operator::BitOr,
        (WEFT_BIT_XOR, ..WEFT_FLOAT) => Operator::BitXor,
        _ => return Err(wrong("there is no such operator for that type")),
    };
    Ok((Reduction { operator, element }, bytes))
}
