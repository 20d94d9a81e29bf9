//! Memory for payloads that wait: near their size, and reused so that steady traffic allocates nothing.

const INLINE: usize = 24;
/// Freed memory past this goes back to the allocator, so that one burst isn't held for good.
const MOST_KEPT: usize = 3 << 20;

/// Bytes from a [`Store`].
#[allow(missing_docs)]
pub enum Stored {
    Inline([u8; INLINE]),
    Heap(Box<[u8]>),
}

impl Stored {
    /// At least as many bytes as were asked for.
    #[inline]
    pub fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Inline(bytes) => bytes,
            Self::Heap(bytes) => bytes,
        }
    }
}

/// The memory that has been given back.
#[derive(Default)]
pub struct Store {
    free: Vec<Vec<Box<[u8]>>>,
    kept: usize,
}

/// The number and the size of the smallest class that holds `length`. There are eight to each doubling.
fn class(length: usize) -> (usize, usize) {
    let last = length.max(64) - 1;
    let shift = last.ilog2() as usize - 3;
    (shift * 8 + (last >> shift), ((last >> shift) + 1) << shift)
}

impl Store {
    /// Room for `length` bytes, with any contents.
    #[inline]
    pub fn take(&mut self, length: usize) -> Stored {
        if length <= INLINE {
            return Stored::Inline([0; INLINE]);
        }
        let (class, size) = class(length);
        let reused = self.free.get_mut(class).and_then(Vec::pop).inspect(|_| self.kept -= size);
        Stored::Heap(reused.unwrap_or_else(|| vec![0; size].into()))
    }

    /// The same, with bytes that stay where they are when it moves.
    pub fn take_fixed(&mut self, length: usize) -> Stored {
        self.take(length.max(INLINE + 1))
    }

    /// Keeps the memory for a later call, or frees it.
    #[inline]
    pub fn give_back(&mut self, stored: Stored) {
        let Stored::Heap(bytes) = stored else { return };
        if self.kept + bytes.len() <= MOST_KEPT {
            let (class, size) = class(bytes.len());
            if self.free.len() <= class {
                self.free.resize_with(class + 1, Vec::new);
            }
            self.kept += size;
            self.free[class].push(bytes);
        }
    }
}

#[test]
fn a_class_wastes_at_most_an_eighth() {
    for length in 64..70_000 {
        let (number, size) = class(length);
        assert!((length..=length + length / 8).contains(&size), "{length} gets {size}");
        assert_eq!(class(size), (number, size));
        assert!(class(size + 1).0 > number);
    }
}
