//! A client of PMIx, which Open MPI's `mpirun` speaks. The library is loaded at run time.

use super::Launcher;
use crate::Job;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

pub const RANK: &str = "PMIX_RANK";
const LIBRARY: &str = "libpmix.so.2";
const KEY: &CStr = c"weftline.address";

// From pmix_common.h. The PMIx standard fixes them.
const WHOLE_JOB: u32 = u32::MAX - 1;
const GATHER: &[u8] = b"pmix.collect";
const BOOL: u16 = 1;
const UINT32: u16 = 14;
const BYTE_OBJECT: u16 = 27;
const GLOBAL: u8 = 3;

#[derive(Clone, Copy)]
#[repr(C)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
struct Directive {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

#[repr(C)]
union Data {
    flag: bool,
    number: u32,
    bytes: Bytes,
    size: [u64; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Bytes {
    start: *mut u8,
    length: usize,
}

pub struct Client {
    library: &'static Library,
    own: Process,
}

/// Calls a function of the library, whose prototype is given by the types. The error is its status in words.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        // SAFETY: the prototype is that of pmix.h, and each pointer is null or valid for the call.
        match unsafe { $library.get::<unsafe extern "C" fn($($type),*) -> c_int>(stringify!($name).as_bytes()).map(|function| function($($argument),*)) } {
            Ok(0) => Ok(()),
            Ok(status) => Err(format!("{} failed with status {status}", stringify!($name))),
            Err(error) => Err(error.to_string()),
        }
    };
}

impl Client {
    pub fn join(job: &mut Job) -> Result<Self, String> {
        // SAFETY: loading it runs only its own constructors. Its plug-ins need its symbols to be global.
        let library = unsafe { Library::open(Some(LIBRARY), RTLD_NOW | RTLD_GLOBAL) }.map_err(|error| {
            format!("{RANK} is set, but {error}; put the launcher's {LIBRARY} on LD_LIBRARY_PATH")
        })?;
        // It starts a thread, so it is never unloaded.
        let (library, mut own) = (&*Box::leak(Box::new(library)), Process { namespace: [0; 256], rank: 0 });
        call!(library, PMIx_Init(&raw mut own => *mut Process, null_mut() => *mut c_void, 0 => usize))?;
        let client = Self { library, own };
        job.name = CStr::from_bytes_until_nul(&own.namespace).unwrap_or_default().to_string_lossy().into();
        (job.rank, job.size) = (own.rank, Some(client.number(c"pmix.job.size")?));
        job.one_host = client.number(c"pmix.local.size").ok() == job.size;
        Ok(client)
    }

    /// A value of this kind, as bytes.
    fn get(&self, rank: u32, key: &CStr, kind: u16) -> Result<Vec<u8>, String> {
        let (process, mut value) = (Process { rank, ..self.own }, null_mut::<Value>());
        call!(self.library, PMIx_Get(&process => &Process, key.as_ptr() => *const c_char, null() => *const c_void, 0 => usize, &raw mut value => *mut *mut Value))?;
        // SAFETY: the value is ours to free, with what it points to, and its kind says which member it holds.
        unsafe {
            let bytes = match value.as_ref().filter(|value| value.kind == kind) {
                Some(&Value { kind: UINT32, data: Data { number } }) => Ok(number.to_ne_bytes().into()),
                Some(&Value { kind: BYTE_OBJECT, data: Data { bytes } }) if !bytes.start.is_null() => {
                    let copy = std::slice::from_raw_parts(bytes.start, bytes.length).to_vec();
                    libc::free(bytes.start.cast());
                    Ok(copy)
                }
                _ => Err(format!("its {key:?} has the wrong type")),
            };
            libc::free(value.cast());
            bytes
        }
    }

    fn number(&self, key: &CStr) -> Result<u32, String> {
        self.get(WHOLE_JOB, key, UINT32).map(|bytes| bytemuck::pod_read_unaligned(&bytes))
    }
}

impl Launcher for Client {
    /// Each host's server gathers the addresses, since a host whose ranks have ended would answer no later request.
    /// A rank fetches one from there when it is first needed.
    fn exchange(&mut self, address: &[u8]) -> Result<(), String> {
        let mut value = Value { kind: BYTE_OBJECT, data: Data { size: [0; 3] } };
        value.data.bytes = Bytes { start: address.as_ptr().cast_mut(), length: address.len() };
        call!(self.library, PMIx_Put(GLOBAL => u8, KEY.as_ptr() => *const c_char, &raw mut value => *mut Value))?;
        call!(self.library, PMIx_Commit())?;
        let mut gather =
            Directive { key: [0; 512], flags: 0, value: Value { kind: BOOL, data: Data { size: [0; 3] } } };
        gather.key[..GATHER.len()].copy_from_slice(GATHER);
        gather.value.data.flag = true;
        call!(self.library, PMIx_Fence(null() => *const Process, 0 => usize, &gather => &Directive, 1 => usize))
    }

    fn fetch(&mut self, rank: u32) -> Result<Vec<u8>, String> {
        self.get(rank, KEY, BYTE_OBJECT).map_err(|problem| format!("no address for rank {rank}: {problem}"))
    }

    fn leave(&mut self) {
        let _ = call!(self.library, PMIx_Finalize(null() => *const c_void, 0 => usize));
    }
}
