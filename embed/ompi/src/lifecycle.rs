//! Parameters, opening and closing, and peers.

use crate::messages::ANY_PEER;
use crate::state::{self, Job, Plugin, with};
use std::ffi::{CStr, CString, c_char};
use std::sync::{Mutex, PoisonError};
use weftline::raw::{Diagnostics, Level, Origin};
use weftline::{Address, Config, Context, Rank};

/// What the shim has passed on, until the core opens.
static CONFIG: Mutex<Option<Config>> = Mutex::new(None);

unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the shim passes C strings.
    if pointer.is_null() {
        String::new()
    } else {
        unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_list_parameters(
    declare: unsafe extern "C" fn(*const c_char, *const c_char, *const c_char),
) {
    let Ok(context) = Context::new(Config::new()) else { return };
    for declaration in context.parameters().iter().map(|parameter| &parameter.declaration) {
        let [name, default, help] = [&declaration.name, &declaration.default, &declaration.help]
            .map(|text| CString::new(text.as_str()).unwrap_or_default());
        // SAFETY: the strings outlive the call.
        unsafe { declare(name.as_ptr(), default.as_ptr(), help.as_ptr()) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_set(name: *const c_char, value: *const c_char, source: u32, file: *const c_char) {
    // SAFETY: the shim passes C strings.
    let [name, value, file] = [name, value, file].map(|pointer| unsafe { text(pointer) });
    let origin = match source {
        0 | 1 => Origin::new(Level::Explicit, "mpirun's command line or environment"),
        2 => Origin::new(Level::EmbedderFile, &file),
        _ => Origin::new(Level::Inherited, "Open MPI's parameter of that name"),
    };
    let mut config = CONFIG.lock().unwrap_or_else(PoisonError::into_inner);
    *config = Some(config.take().unwrap_or_default().set_from(&name, &value, origin));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_open(described: &Job, address: &mut *const u8, length: &mut usize) -> bool {
    let mut job = weftline::Job::default();
    // SAFETY: the shim passes a C string.
    job.name = unsafe { text(described.name) };
    (job.rank, job.size, job.one_host) = (described.rank, Some(described.size), described.one_host);
    let diagnostics = Diagnostics::new(&job.name, "", job.rank);
    let config = CONFIG.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default();
    match Context::new(config.job(job)).and_then(|context| context.worker(Rank(described.rank))) {
        Ok(worker) => {
            // The bytes are on the heap, and stay where they are when the worker moves.
            (*address, *length) = (worker.address().as_bytes().as_ptr(), worker.address().as_bytes().len());
            // SAFETY: this is `MPI_Init`.
            unsafe {
                state::replace(Some(Plugin { worker, callbacks: described.callbacks }), described.threaded)
            };
            true
        }
        Err(error) => {
            diagnostics.error(error);
            false
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_close() {
    // SAFETY: this is `MPI_Finalize`.
    drop(unsafe { state::replace(None, false) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_add_peer(address: *const u8, length: usize, rank: u32) -> u32 {
    let address = match length {
        0 => Err("it published no address; run every rank with --mca pml weftline".into()),
        // SAFETY: the shim passes what it fetched.
        _ => Address::from_bytes(unsafe { std::slice::from_raw_parts(address, length) })
            .map_err(|error| error.to_string()),
    };
    with(|Plugin { worker, .. }| match address {
        Ok(address) => worker.engine().add_peer(address).0,
        Err(problem) => {
            worker.context().diagnostics().error(format_args!("cannot reach rank {rank}: {problem}"));
            ANY_PEER
        }
    })
    .unwrap_or(ANY_PEER)
}

#[unsafe(no_mangle)]
extern "C" fn core_forget_context(context: u32) {
    with(|plugin| plugin.worker.engine().forget_context(context));
}
