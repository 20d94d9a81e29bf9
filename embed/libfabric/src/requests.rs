//! The records of pending sends and receives, each with the engine's inside.

use crate::flags::SILENT;
use crate::pieces::Pieces;
use std::ffi::c_void;
use std::ptr::NonNull;
use weftline::raw::Room;

pub const LARGEST_INJECT: usize = 4096;
/// Beyond this many copies that have not left, the caller is told to try again.
pub const MOST_INJECTED: usize = 16384;

/// What the caller has said of an operation.
#[derive(Clone, Copy)]
pub struct Operation {
    pub context: *mut c_void,
    /// The flags of its completion, such as `FI_TAGGED | FI_RECV`.
    pub sort: u64,
    pub flags: u64,
}

// SAFETY: the context is only handed back.
unsafe impl Send for Operation {}

pub struct Request {
    pub operation: Operation,
    pub pieces: Pieces,
    /// An injected message.
    pub copy: Vec<u8>,
    /// The multi-receive buffer that it is a part of.
    pub shared: Option<usize>,
    is_pending: bool,
}

#[repr(C)]
struct Record {
    room: [u64; Room::SIZE / 8],
    request: Request,
}

/// The engine must be dropped before this.
#[derive(Default)]
pub struct Requests {
    all: Vec<NonNull<Record>>,
    free: Vec<NonNull<Record>>,
}

impl Requests {
    /// The request stays where it is until it is given back.
    #[inline(always)]
    pub fn take(&mut self, operation: Operation, pieces: Pieces) -> (Room, &mut Request) {
        let record = self.free.pop().unwrap_or_else(|| self.allocate(operation));
        // SAFETY: the record is ours and free, and its room is apart from its request.
        let (room, request) = unsafe { (Room::new(record.cast()), &mut (*record.as_ptr()).request) };
        request.operation = operation;
        request.pieces = pieces;
        request.shared = None;
        request.is_pending = true;
        (room, request)
    }

    #[cold]
    fn allocate(&mut self, operation: Operation) -> NonNull<Record> {
        let request = Request {
            operation,
            pieces: Pieces::default(),
            copy: Vec::new(),
            shared: None,
            is_pending: false,
        };
        let record = NonNull::from(Box::leak(Box::new(Record { room: [0; Room::SIZE / 8], request })));
        self.all.push(record);
        record
    }

    /// # Safety
    /// The room must be from [`Requests::take`], and the engine must have done with it.
    #[inline(always)]
    pub unsafe fn give_back(&mut self, room: Room) -> &Request {
        let record = room.as_ptr().cast::<Record>();
        // SAFETY: the caller vouches for it.
        unsafe {
            self.free.push(NonNull::new_unchecked(record));
            (*record).request.is_pending = false;
            &(*record).request
        }
    }

    /// The room of a pending request with this context.
    pub fn find(&self, context: *mut c_void) -> Option<Room> {
        // SAFETY: each record is ours, and only its request is read.
        unsafe {
            let is_wanted = |request: &Request| {
                let is_callers = request.operation.flags & SILENT == 0 && request.shared.is_none();
                request.is_pending && is_callers && request.operation.context == context
            };
            self.all
                .iter()
                .find(|record| is_wanted(&(*record.as_ptr()).request))
                .map(|record| Room::new(record.cast()))
        }
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        for record in self.all.drain(..) {
            // SAFETY: it came from a box, and the engine is gone.
            drop(unsafe { Box::from_raw(record.as_ptr()) });
        }
    }
}
