//! Transports in shared libraries, found on `mca_component_path`.

mod abi;
mod module;

use crate::{Bytes, Module, ParamError, Registry, params};
use abi::Table;
use std::path::{Path, PathBuf};
use std::time::Duration;
use weftline_mca_params::{Declaration, Kind, Typed};
use weftline_opal::foreign::text;
use weftline_opal::{Entry, Runtime};

params! {
    struct Params: "mca" {
        /// Folders, separated by colons, from which each mca_btl_NAME.so is loaded as a transport.
        component_path: PathBuf = "";
    }
}

/// A library that cannot be used costs a warning, and nothing else.
pub fn find(params: &mut Registry, runtime: &Runtime) -> Result<Vec<Entry<Box<dyn Module>>>, ParamError> {
    Params::declare(params)?;
    let mut entries = Vec::new();
    for folder in
        std::env::split_paths(&Params::read(params)?.component_path).filter(|folder| folder != Path::new(""))
    {
        let folder = folder
            .strip_prefix("~")
            .ok()
            .zip(std::env::home_dir())
            .map_or(folder.clone(), |(rest, home)| home.join(rest));
        let mut files = match std::fs::read_dir(&folder) {
            Ok(files) => files.flatten().map(|file| file.path()).collect::<Vec<_>>(),
            Err(error) => {
                runtime.diagnostics.warn(format_args!(
                    "mca_component_path names {}, which cannot be read: {error}",
                    folder.display()
                ));
                continue;
            }
        };
        files.sort();
        for file in &files {
            let Some(name) = file
                .file_name()
                .and_then(|name| name.to_str()?.strip_prefix("mca_btl_")?.strip_suffix(".so"))
            else {
                continue;
            };
            match load(file, name) {
                Ok(entry) => entries.push(entry),
                Err(problem) => {
                    runtime.diagnostics.warn(format_args!("{} is skipped: {problem}", file.display()))
                }
            }
        }
    }
    Ok(entries)
}

fn table_of(file: &Path) -> Result<&'static Table, String> {
    use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
    // SAFETY: the user named this folder in order to have its libraries run. Binding every symbol now turns a
    // missing one into a message rather than a crash in mid-job.
    let library = weftline_opal::process::preserving_process_state(|| unsafe {
        Library::open(Some(file), RTLD_NOW | RTLD_LOCAL)
    })
    .map_err(|error| format!("it cannot be loaded: {error}"))?;
    // SAFETY: this only takes the symbol's address.
    let table = unsafe { library.get::<*const Table>(abi::SYMBOL.as_bytes()) }
        .ok()
        .map(|symbol| *symbol)
        .filter(|table| !table.is_null());
    let table =
        table.ok_or(format!("it has no symbol {}; define it as weftline_btl.h shows", abi::SYMBOL))?;
    // SAFETY: the table of every version begins with these two words.
    let [size, version] = unsafe { table.cast::<[u32; 2]>().read() };
    if version != abi::VERSION {
        return Err(format!(
            "its weft_btl_component has version {version}, not {}; rebuild it with this release's weftline_btl.h",
            abi::VERSION
        ));
    }
    if (size as usize) < size_of::<Table>() {
        return Err(format!(
            "its weft_btl_component has size {size}; set that field to sizeof(weft_btl_component)"
        ));
    }
    // It is never unloaded, since it may have left threads or handlers behind.
    std::mem::forget(library);
    // SAFETY: the table has our version and size, and its library stays.
    Ok(unsafe { &*table })
}

fn load(file: &Path, name: &str) -> Result<Entry<Box<dyn Module>>, String> {
    let table = table_of(file)?;
    // SAFETY: the header makes these C strings.
    let (own_name, version) = unsafe { (text(table.name), text(table.release)) };
    if own_name != name
        || name.is_empty()
        || !name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit())
    {
        return Err(format!(
            "its weft_btl_component has the name {own_name:?}; that must be the NAME of mca_btl_NAME.so, in lower-case letters and digits"
        ));
    }
    let functions = module::Functions::of(table)
        .map_err(|missing| format!("its weft_btl_component has no {missing} function"))?;
    let params = if table.params.is_null() {
        &[]
    } else {
        // SAFETY: the header makes this an array of that length.
        unsafe { std::slice::from_raw_parts(table.params, table.param_count) }
    };
    let declarations = params.iter().map(|param| declaration(name, param)).collect::<Result<Vec<_>, _>>()?;
    let names: Vec<_> = declarations.iter().map(|declaration| declaration.name.clone()).collect();
    let declare = move |params: &mut Registry| {
        declarations.iter().try_for_each(|declaration| params.declare(declaration.clone()))
    };

    // A trial keeps the library's own mistakes from stopping the job, as a user's would.
    let mut trial = Registry::default();
    declare(&mut trial)
        .and_then(|()| weftline_opal::declare_overrides("btl", name, &mut trial))
        .map_err(|error| error.to_string())?;
    let open = Box::new(move |env: &crate::Environment<'_>| module::open(functions, &names, env));
    Ok(Entry {
        // The C table has no call that lends a buffer.
        is_trusted: true,
        name: own_name,
        version,
        origin: file.display().to_string(),
        declare: Box::new(declare),
        open,
    })
}

fn declaration(component: &str, param: &abi::Param) -> Result<Declaration, String> {
    // SAFETY: the header makes these C strings.
    let [name, default, help] =
        [param.name, param.fallback, param.help].map(|pointer| unsafe { text(pointer) });
    let kinds = [i64::kind(), Bytes::kind(), Duration::kind(), bool::kind(), Kind::String];
    let kind = kinds
        .into_iter()
        .nth(param.kind as usize)
        .ok_or(format!("its parameter {name} has an unknown type"))?;
    let kind = if (param.min, param.max) == (0, 0) { kind } else { kind.within(param.min..=param.max) };
    Ok(Declaration::new(
        &format!("btl_{component}"),
        &format!("btl_{component}_{name}"),
        kind,
        &default,
        &help,
    ))
}
