//! Combining two arrays element by element. Neither has to be aligned.

use multiversion::multiversion;
use weftline_btl::Payload;

/// How two elements become one. `And`, `Or` and `Xor` take any number but 0 for true.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Operator {
    Replace,
    Sum,
    Product,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    And,
    Or,
    Xor,
    MinLoc,
    MaxLoc,
}

impl Operator {
    /// The operator that `as u8` makes this number of.
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        use Operator::*;
        let all = [Replace, Sum, Product, Min, Max, BitAnd, BitOr, BitXor, And, Or, Xor, MinLoc, MaxLoc];
        all.get(usize::from(code)).copied()
    }
}

/// The type of an element. Those after `F64` are the embedder's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Element(pub u8);

#[allow(missing_docs)]
impl Element {
    pub const I8: Self = Self(0);
    pub const I16: Self = Self(1);
    pub const I32: Self = Self(2);
    pub const I64: Self = Self(3);
    pub const U8: Self = Self(4);
    pub const U16: Self = Self(5);
    pub const U32: Self = Self(6);
    pub const U64: Self = Self(7);
    pub const F32: Self = Self(8);
    pub const F64: Self = Self(9);
}

/// Reduces `length` bytes of an embedder's own type, such as a complex number. False if that is not defined. The helper
/// thread may call it, so it must touch nothing but the two arrays.
pub type ForeignLoop =
    unsafe extern "C" fn(Operator, Element, from: *const u8, into: *mut u8, length: usize) -> bool;

/// An operator on one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Reduction {
    pub operator: Operator,
    pub element: Element,
}

/// Copies bytes that may overlap, as they do when a rank puts from its window into its window.
///
/// # Safety
/// Both must be valid for `length` bytes.
#[inline(always)]
pub unsafe fn replace(from: *const u8, into: *mut u8, length: usize) {
    // SAFETY: the promise is the same, and the last copy is of bytes that do not overlap.
    unsafe {
        match length {
            8 => into.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            _ if from.addr().abs_diff(into.addr()) < length => from.copy_to(into, length),
            _ => Payload::shared(from, length).copy_to(into),
        }
    }
}

impl Reduction {
    /// Combines `length` bytes at `from` into those at `into`. After false it is not defined, and nothing has changed.
    ///
    /// # Safety
    /// Both must be valid for that many bytes.
    #[inline]
    pub unsafe fn apply(
        self,
        from: *const u8,
        into: *mut u8,
        length: usize,
        foreign: Option<ForeignLoop>,
    ) -> bool {
        // SAFETY: the promise is the same.
        unsafe {
            match foreign {
                _ if self.operator == Operator::Replace => replace(from, into, length),
                Some(reduce) if self.element.0 > Element::F64.0 => {
                    return reduce(self.operator, self.element, from, into, length);
                }
                _ => return self.combine(into, from, into, length),
            }
        }
        true
    }

    /// The bytes of an element, if [`Reduction::combine`] has this operator for it.
    #[inline]
    pub(crate) fn element_bytes(self) -> Option<usize> {
        let last = if self.element.0 < Element::F32.0 { Operator::Xor } else { Operator::Max };
        let is_defined = (Operator::Sum as u8..=last as u8).contains(&(self.operator as u8));
        [1, 2, 4, 8, 1, 2, 4, 8, 4, 8].get(usize::from(self.element.0)).copied().filter(|_| is_defined)
    }

    /// The same with a third array for the result, which may be either of the others.
    ///
    /// # Safety
    /// All must be valid for that many bytes.
    #[inline]
    pub(crate) unsafe fn combine(
        self,
        left: *const u8,
        right: *const u8,
        into: *mut u8,
        length: usize,
    ) -> bool {
        let (operator, arrays) = (self.operator, Arrays { left, right, into, length });
        match self.element {
            Element::I8 => i8::reduce(operator, arrays),
            Element::I16 => i16::reduce(operator, arrays),
            Element::I32 => i32::reduce(operator, arrays),
            Element::I64 => i64::reduce(operator, arrays),
            Element::U8 => u8::reduce(operator, arrays),
            Element::U16 => u16::reduce(operator, arrays),
            Element::U32 => u32::reduce(operator, arrays),
            Element::U64 => u64::reduce(operator, arrays),
            Element::F32 => f32::reduce(operator, arrays),
            Element::F64 => f64::reduce(operator, arrays),
            _ => false,
        }
    }
}

/// Each is valid for `length` bytes.
#[derive(Clone, Copy)]
struct Arrays {
    left: *const u8,
    right: *const u8,
    into: *mut u8,
    length: usize,
}

impl Arrays {
    #[inline(always)]
    fn combine<T: Copy>(self, step: impl Fn(T, T) -> T) -> bool {
        if !self.length.is_multiple_of(size_of::<T>()) {
            return false;
        }
        if self.length == size_of::<T>() {
            self.combine_at::<T, 1>(0, &step);
        } else {
            combine_all(self, step);
        }
        true
    }

    #[inline(always)]
    fn combine_at<T: Copy, const COUNT: usize>(self, index: usize, step: &impl Fn(T, T) -> T) {
        // SAFETY: that many elements from the index on lie within each array.
        unsafe {
            let read = |array: *const u8| array.cast::<T>().add(index).cast::<[T; COUNT]>().read_unaligned();
            let (mut left, right) = (read(self.left), read(self.right));
            for (left, right) in left.iter_mut().zip(right) {
                *left = step(*left, right);
            }
            self.into.cast::<T>().add(index).cast::<[T; COUNT]>().write_unaligned(left);
        }
    }
}

/// Each run is read whole before it is written, so it becomes vector instructions however the arrays coincide.
#[multiversion(targets("x86_64+avx2"))]
fn combine_all<T: Copy, F: Fn(T, T) -> T>(arrays: Arrays, step: F) {
    const RUN: usize = 16;
    let count = arrays.length / size_of::<T>();
    for run in 0..count / RUN {
        arrays.combine_at::<T, RUN>(run * RUN, &step);
    }
    for index in count - count % RUN..count {
        arrays.combine_at::<T, 1>(index, &step);
    }
}

trait Number {
    fn reduce(operator: Operator, arrays: Arrays) -> bool;
}

macro_rules! integers {
    ($($type:ty)*) => {$(
        impl Number for $type {
            fn reduce(operator: Operator, arrays: Arrays) -> bool {
                match operator {
                    Operator::Sum => arrays.combine(Self::wrapping_add),
                    Operator::Product => arrays.combine(Self::wrapping_mul),
                    Operator::Min => arrays.combine(Self::min),
                    Operator::Max => arrays.combine(Self::max),
                    Operator::BitAnd => arrays.combine(|a: Self, b| a & b),
                    Operator::BitOr => arrays.combine(|a: Self, b| a | b),
                    Operator::BitXor => arrays.combine(|a: Self, b| a ^ b),
                    Operator::And => arrays.combine(|a: Self, b| Self::from(a != 0 && b != 0)),
                    Operator::Or => arrays.combine(|a: Self, b| Self::from(a != 0 || b != 0)),
                    Operator::Xor => arrays.combine(|a: Self, b| Self::from((a != 0) != (b != 0))),
                    Operator::Replace | Operator::MinLoc | Operator::MaxLoc => false,
                }
            }
        }
    )*};
}
integers!(i8 i16 i32 i64 u8 u16 u32 u64);

macro_rules! floats {
    ($($type:ty)*) => {$(
        impl Number for $type {
            #[allow(clippy::float_arithmetic, reason = "the program has asked for it")]
            fn reduce(operator: Operator, arrays: Arrays) -> bool {
                match operator {
                    Operator::Sum => arrays.combine(|a: Self, b| a + b),
                    Operator::Product => arrays.combine(|a: Self, b| a * b),
                    // As in Open MPI, the old element stays only if it wins the comparison.
                    Operator::Min => arrays.combine(|a: Self, b| if a < b { a } else { b }),
                    Operator::Max => arrays.combine(|a: Self, b| if a > b { a } else { b }),
                    _ => false,
                }
            }
        }
    )*};
}
floats!(f32 f64);

#[cfg(test)]
mod tests {
    use super::*;

    fn reduce(operator: Operator, element: Element, from: &[u8], into: &mut [u8]) -> bool {
        // SAFETY: both have that length.
        unsafe { Reduction { operator, element }.apply(from.as_ptr(), into.as_mut_ptr(), into.len(), None) }
    }

    #[test]
    fn arrays_of_any_length_and_alignment_are_combined_as_single_elements_are() {
        let mut rng = fastrand::Rng::with_seed(1);
        let sizes = [1, 2, 4, 8, 1, 2, 4, 8];
        for operator in (0..=Operator::Xor as u8).filter_map(Operator::from_code) {
            for (element, size) in (0..).map(Element).zip(sizes) {
                let length = size * rng.usize(2..200);
                let [from, mut whole] =
                    [(); 2].map(|()| Vec::from_iter((0..=length).map(|_| rng.u8(..3) * 127)));
                let mut single = whole.clone();
                assert!(reduce(operator, element, &from[..length], &mut whole[1..]));
                for (from, into) in from.chunks(size).zip(single[1..].chunks_mut(size)) {
                    assert!(reduce(operator, element, from, into));
                }
                assert_eq!(whole, single, "{operator:?} on {element:?}");
            }
        }
    }

    #[test]
    fn the_sign_counts_and_sums_wrap() {
        let result = |operator, element, mut into: [u8; 1]| {
            reduce(operator, element, &[200], &mut into).then_some(into[0])
        };
        assert_eq!(result(Operator::Max, Element::I8, [100]), Some(100));
        assert_eq!(result(Operator::Max, Element::U8, [100]), Some(200));
        assert_eq!(result(Operator::Sum, Element::U8, [100]), Some(44));
        assert_eq!(result(Operator::Xor, Element::U8, [100]), Some(0));
    }

    #[test]
    fn what_is_not_defined_changes_nothing() {
        let mut into = [1; 8];
        assert!(!reduce(Operator::BitOr, Element::F64, &[2; 8], &mut into));
        assert!(!reduce(Operator::Sum, Element(77), &[2; 8], &mut into));
        assert!(!reduce(Operator::Sum, Element::U32, &[2; 7], &mut into[..7]));
        assert_eq!(into, [1; 8]);
    }
}
