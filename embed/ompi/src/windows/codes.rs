//! The results of calls on windows, as the shim gets them.

use crate::state::with;
use weftline::raw::SavedErrno;
use weftline::raw::osc::Error;

#[derive(Clone, Copy)]
#[repr(C)]
pub enum Code {
    Ok,
    Rank,
    Range,
    Epoch,
    Attachment,
    Memory,
    Failed,
}

/// An MPI error code cannot carry the cause, so the rank prints it.
#[cold]
pub fn report(error: Error) -> Code {
    let _errno = SavedErrno::now();
    let code = match error {
        Error::Group(_) => Code::Failed,
        Error::Rank(_) => Code::Rank,
        Error::Outside { .. } | Error::Refused(_) => Code::Range,
        Error::Epoch(_) => Code::Epoch,
        Error::Attachment(_) => Code::Attachment,
        Error::Memory(_) => Code::Memory,
    };
    with(|plugin| plugin.worker.context().diagnostics().error(plugin.worker.window_error(error)));
    code
}

#[inline(always)]
pub fn code(result: Result<(), Error>) -> Code {
    match result {
        Ok(()) => Code::Ok,
        Err(error) => report(error),
    }
}
