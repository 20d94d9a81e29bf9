//! The arithmetic of windows and collectives.

use crate::codes::{Result, wrong};
use std::ffi::c_int;
use weftline::raw::coll::{Element, Operator, Reduction};

/// The operators. The element becomes the source; this one is only for weft_accumulate.
pub const WEFT_OP_REPLACE: c_int = 100;
/// Integers wrap round.
pub const WEFT_OP_SUM: c_int = 101;
/// Integers wrap round.
pub const WEFT_OP_PRODUCT: c_int = 102;
/// The smaller.
pub const WEFT_OP_MIN: c_int = 103;
/// The larger.
pub const WEFT_OP_MAX: c_int = 104;
/// For integers.
pub const WEFT_OP_BIT_AND: c_int = 105;
/// For integers.
pub const WEFT_OP_BIT_OR: c_int = 106;
/// For integers.
pub const WEFT_OP_BIT_XOR: c_int = 107;

/// The types of elements: int32_t.
pub const WEFT_TYPE_INT32: c_int = 200;
/// int64_t.
pub const WEFT_TYPE_INT64: c_int = 201;
/// uint32_t.
pub const WEFT_TYPE_UINT32: c_int = 202;
/// uint64_t.
pub const WEFT_TYPE_UINT64: c_int = 203;
/// float.
pub const WEFT_TYPE_FLOAT: c_int = 204;
/// double.
pub const WEFT_TYPE_DOUBLE: c_int = 205;

/// With the bytes of an element.
pub(crate) fn reduction(operation: c_int, datatype: c_int) -> Result<(Reduction, usize)> {
    let (element, bytes) = match datatype {
        WEFT_TYPE_INT32 => (Element::I32, 4),
        WEFT_TYPE_INT64 => (Element::I64, 8),
        WEFT_TYPE_UINT32 => (Element::U32, 4),
        WEFT_TYPE_UINT64 => (Element::U64, 8),
        WEFT_TYPE_FLOAT => (Element::F32, 4),
        WEFT_TYPE_DOUBLE => (Element::F64, 8),
        _ => return Err(wrong("there is no such type")),
    };
    let operator = match (operation, datatype) {
        (WEFT_OP_REPLACE, _) => Operator::Replace,
        (WEFT_OP_SUM, _) => Operator::Sum,
        (WEFT_OP_PRODUCT, _) => Operator::Product,
        (WEFT_OP_MIN, _) => Operator::Min,
        (WEFT_OP_MAX, _) => Operator::Max,
        (WEFT_OP_BIT_AND, ..WEFT_TYPE_FLOAT) => Operator::BitAnd,
        (WEFT_OP_BIT_OR, ..WEFT_TYPE_FLOAT) => Operator::BitOr,
        (WEFT_OP_BIT_XOR, ..WEFT_TYPE_FLOAT) => Operator::BitXor,
        _ => return Err(wrong("there is no such operator for that type")),
    };
    Ok((Reduction { operator, element }, bytes))
}
