//! The arithmetic of windows and collectives.

use crate::Pod;
use weftline_coll::{Element, Operator, Reduction};

/// How an element and a value become the new element. Integers wrap round, and only they have bits to combine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Op {
    Replace,
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
}

mod sealed {
    pub trait Sealed {
        const ELEMENT: weftline_coll::Element;
    }
}

/// The integers of up to 64 bits, and the floats.
pub trait Number: Pod + sealed::Sealed {}

macro_rules! numbers {
    ($($type:ty: $element:ident),*) => {$(
        impl sealed::Sealed for $type {
            const ELEMENT: Element = Element::$element;
        }
        impl Number for $type {}
    )*};
}
numbers!(i8: I8, i16: I16, i32: I32, i64: I64, u8: U8, u16: U16, u32: U32, u64: U64, f32: F32, f64: F64);

impl Op {
    pub(crate) fn on<T: Number>(self) -> Reduction {
        let operator = match self {
            Self::Replace => Operator::Replace,
            Self::Sum => Operator::Sum,
            Self::Product => Operator::Product,
            Self::Min => Operator::Min,
            Self::Max => Operator::Max,
            Self::BitAnd => Operator::BitAnd,
            Self::BitOr => Operator::BitOr,
            Self::BitXor => Operator::BitXor,
        };
        Reduction { operator, element: T::ELEMENT }
    }
}
