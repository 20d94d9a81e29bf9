//! Where the bytes of an operation lie, at the target and in the origin's buffers.

use std::ops::Range;

/// Contiguous bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Block {
    /// From the start of the buffer.
    pub offset: isize,
    /// More than 0.
    pub length: usize,
}

/// A flattened datatype: the blocks of one element, repeated.
#[derive(Clone, Copy, Debug)]
pub struct Layout<'a> {
    /// In the order in which their bytes are sent.
    pub blocks: &'a [Block],
    /// The number of elements.
    pub count: usize,
    /// The bytes from one element to the next.
    pub extent: isize,
}

impl<'a> Layout<'a> {
    fn bytes(&self) -> usize {
        self.blocks.iter().map(|block| block.length).sum::<usize>().saturating_mul(self.count)
    }

    fn span(&self) -> Range<i128> {
        let first = self.blocks.iter().map(|block| block.offset as i128).min().unwrap_or(0);
        let end =
            self.blocks.iter().map(|block| block.offset as i128 + block.length as i128).max().unwrap_or(0);
        let last_element = self.count.saturating_sub(1) as i128 * self.extent as i128;
        first + last_element.min(0)..end + last_element.max(0)
    }

    fn cursor(self) -> Cursor<'a> {
        Cursor { layout: self, next: 0, element: 0, offset: 0, left: 0 }
    }
}

/// One of the origin's buffers.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Data<'a> {
    pub base: *mut u8,
    pub layout: Layout<'a>,
}

/// Bytes that are contiguous at both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// At the target, from the operation's displacement.
    pub offset: isize,
    /// What is sent, if anything.
    pub source: *const u8,
    /// Where what is fetched belongs, if anything is.
    pub result: *mut u8,
    /// The bytes at the target.
    pub length: usize,
}

impl Piece {
    /// What follows the first `length` bytes.
    #[inline]
    pub(crate) fn skip(self, length: usize) -> Self {
        Self {
            offset: self.offset.wrapping_add_unsigned(length),
            source: self.source.wrapping_add(length),
            result: self.result.wrapping_add(length),
            length: self.length - length,
        }
    }
}

/// The pieces of one operation.
#[derive(Clone)]
pub struct Transfer<I> {
    pub(crate) pieces: I,
    /// They lie within these offsets at the target.
    pub(crate) span: Range<i128>,
    pub(crate) bytes: usize,
    /// About how many there are.
    pub(crate) count: usize,
}

impl Transfer<()> {
    /// One piece.
    #[inline(always)]
    pub fn contiguous(piece: Piece) -> Transfer<impl Iterator<Item = Piece> + Clone> {
        let start = piece.offset as i128;
        Transfer {
            pieces: std::iter::once(piece),
            span: start..start + piece.length as i128,
            bytes: piece.length,
            count: 1,
        }
    }

    /// As many bytes as the shortest of the layouts has.
    pub fn scattered<'a>(
        target: Layout<'a>,
        source: Option<Data<'a>>,
        result: Option<Data<'a>>,
    ) -> Transfer<impl Iterator<Item = Piece> + Clone + 'a> {
        // A buffer that is not used is laid out as the target is.
        let [source, result] =
            [source, result].map(|data| data.unwrap_or(Data { base: std::ptr::null_mut(), layout: target }));
        let layouts = [target, source.layout, result.layout];
        let mut cursors = layouts.map(Layout::cursor);
        let pieces = std::iter::from_fn(move || {
            let [at_target, at_source, at_result] = &mut cursors;
            let length = at_target.left()?.min(at_source.left()?).min(at_result.left()?);
            Some(Piece {
                offset: at_target.take(length),
                source: source.base.wrapping_offset(at_source.take(length)),
                result: result.base.wrapping_offset(at_result.take(length)),
                length,
            })
        });
        Transfer {
            pieces,
            span: target.span(),
            bytes: layouts.iter().map(Layout::bytes).min().unwrap_or(0),
            count: layouts
                .iter()
                .map(|layout| layout.blocks.len().saturating_mul(layout.count))
                .max()
                .unwrap_or(0),
        }
    }
}

#[derive(Clone)]
struct Cursor<'a> {
    layout: Layout<'a>,
    /// The next block, and the element that it is in.
    next: usize,
    element: usize,
    /// What is left of the block before that.
    offset: isize,
    left: usize,
}

impl Cursor<'_> {
    /// The contiguous bytes that come next.
    #[inline(always)]
    fn left(&mut self) -> Option<usize> {
        if self.left == 0 {
            let Layout { blocks, count, extent } = self.layout;
            let block = blocks.get(self.next).filter(|_| self.element < count)?;
            self.offset = block.offset.wrapping_add(extent.wrapping_mul(self.element as isize));
            self.left = block.length;
            self.next += 1;
            if self.next == blocks.len() {
                self.next = 0;
                self.element += 1;
            }
        }
        Some(self.left)
    }

    /// Passes `length` of them, and gives their offset.
    #[inline(always)]
    fn take(&mut self, length: usize) -> isize {
        let offset = self.offset;
        self.offset = offset.wrapping_add_unsigned(length);
        self.left -= length;
        offset
    }
}

#[test]
fn pieces_pair_the_bytes_of_any_two_layouts_in_order() {
    let mut rng = fastrand::Rng::with_seed(3);
    let offsets = |layout: Layout<'_>| -> Vec<isize> {
        let starts = (0..layout.count as isize).map(|element| element * layout.extent);
        let blocks = starts
            .flat_map(|start| layout.blocks.iter().map(move |block| (start + block.offset, block.length)));
        blocks.flat_map(|(start, length)| start..start + length as isize).collect()
    };
    for _ in 0..500 {
        let blocks = [(); 2].map(|()| {
            Vec::from_iter(
                (0..rng.usize(1..5)).map(|_| Block { offset: rng.isize(-40..40), length: rng.usize(1..9) }),
            )
        });
        let [target, layout] = [0, 1].map(|side| Layout {
            blocks: &blocks[side],
            count: rng.usize(1..6),
            extent: rng.isize(-90..90),
        });
        let transfer = Transfer::scattered(target, Some(Data { base: std::ptr::null_mut(), layout }), None);
        let bytes = transfer.pieces.flat_map(|piece| (0..piece.length).map(move |index| piece.skip(index)));
        let pairs: Vec<_> = bytes.map(|byte| (byte.offset, byte.source as isize)).collect();
        assert!(pairs.iter().copied().eq(offsets(target).into_iter().zip(offsets(layout))));
        assert_eq!(transfer.bytes, pairs.len());
        let (first, last) =
            (offsets(target).into_iter().min().unwrap(), offsets(target).into_iter().max().unwrap());
        assert_eq!(transfer.span, first as i128..last as i128 + 1);
    }
}
