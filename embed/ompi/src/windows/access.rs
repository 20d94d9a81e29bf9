//! Starting operations, and ending the requests for them.

use super::codes::{Code, code};
use crate::driver::Core;
use crate::state::with;
use weftline::raw::coll::{Element, Operator, Reduction};
use weftline::raw::osc::{Action, Block, Data, Layout, Operation, Piece, Transfer, Window, next_finished};

#[derive(Clone, Copy)]
#[repr(u8)]
#[allow(dead_code, reason = "the shim makes them")]
enum Kind {
    Write,
    Read,
    Reduce,
    FetchReduce,
    CompareSwap,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Access {
    displacement: isize,
    rank: u32,
    kind: Kind,
    operator: Operator,
    element: Element,
    element_bytes: u8,
}

impl Access {
    #[inline(always)]
    fn operation(self) -> Operation {
        let reduction = Reduction { operator: self.operator, element: self.element };
        let action = match self.kind {
            Kind::Write => Action::Write,
            Kind::Read => Action::Read,
            Kind::Reduce => Action::Reduce(reduction),
            Kind::FetchReduce => Action::FetchReduce(reduction),
            Kind::CompareSwap => Action::CompareSwap,
        };
        let element = (self.element_bytes != 0).then_some(self.element_bytes.into());
        Operation { action, element, rank: self.rank as usize, displacement: self.displacement }
    }
}

#[repr(C)]
struct Flat {
    base: *mut u8,
    blocks: *const Block,
    blocks_count: usize,
    count: usize,
    extent: isize,
}

impl Flat {
    unsafe fn data(&self) -> Data<'_> {
        // SAFETY: the shim passes that many blocks.
        let blocks = unsafe { std::slice::from_raw_parts(self.blocks, self.blocks_count) };
        Data { base: self.base, layout: Layout { blocks, count: self.count, extent: self.extent } }
    }
}

#[inline(always)]
unsafe fn start(window: &Window, operation: Operation, piece: Piece) -> Code {
    // SAFETY: MPI's rules give the buffers to the operation.
    code(unsafe { window.access(&mut Core, operation, Transfer::contiguous(piece)) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_put(
    window: &Window,
    rank: u32,
    displacement: isize,
    source: *const u8,
    length: usize,
) -> Code {
    let operation = Operation { action: Action::Write, element: None, rank: rank as usize, displacement };
    // SAFETY: the promise is the same.
    unsafe { start(window, operation, Piece { offset: 0, source, result: std::ptr::null_mut(), length }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_get(
    window: &Window,
    rank: u32,
    displacement: isize,
    result: *mut u8,
    length: usize,
) -> Code {
    let operation = Operation { action: Action::Read, element: None, rank: rank as usize, displacement };
    // SAFETY: the promise is the same.
    unsafe { start(window, operation, Piece { offset: 0, source: std::ptr::null(), result, length }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_access(
    window: &Window,
    access: Access,
    source: *const u8,
    result: *mut u8,
    length: usize,
) -> Code {
    // SAFETY: the promise is the same.
    unsafe { start(window, access.operation(), Piece { offset: 0, source, result, length }) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_access_scattered(
    window: &Window,
    access: Access,
    target: &Flat,
    source: Option<&Flat>,
    result: Option<&Flat>,
) -> Code {
    // SAFETY: the shim describes the buffers, which MPI's rules give to the operation.
    code(unsafe {
        let [source, result] = [source, result].map(|flat| flat.map(|flat| flat.data()));
        window.access(
            &mut Core,
            access.operation(),
            Transfer::scattered(target.data().layout, source, result),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn core_watch(window: &Window, rank: u32, request: usize, is_pending: &mut bool) -> Code {
    code(window.watch(&mut Core, rank as usize, request).map(|pending| *is_pending = pending))
}

#[unsafe(no_mangle)]
extern "C" fn core_next_finished(result_code: &mut Code) -> usize {
    let Some(Some((request, result))) = with(|plugin| next_finished(plugin.engine())) else { return 0 };
    *result_code = code(result);
    request
}
