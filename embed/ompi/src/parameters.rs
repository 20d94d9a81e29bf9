//! The settings that reach Weftline through Open MPI.
//!
//! Open MPI hands over only the names that were registered with it. Its environment and its files are read
//! here as well, to find misspelled names and those that end in a rail's, and to know the lines.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};
use std::sync::{Mutex, MutexGuard, PoisonError};
use weftline::raw::text;
use weftline::raw::{Level, Origin, Parameter, Setting, Sources};
use weftline::{Config, Context, Job};

const PREFIX: &str = "pml_weftline_";
const FROM_LAUNCHER: u32 = 0;
const FROM_FILE: u32 = 1;

struct ReceivedSettings {
    /// By name and level, since the shim may say the same thing twice.
    from_shim: BTreeMap<(String, Level), Setting>,
    from_files: Vec<(String, Setting)>,
}

fn heard() -> MutexGuard<'static, ReceivedSettings> {
    static HEARD: Mutex<ReceivedSettings> =
        Mutex::new(ReceivedSettings { from_shim: BTreeMap::new(), from_files: Vec::new() });
    HEARD.lock().unwrap_or_else(PoisonError::into_inner)
}

fn launcher() -> Origin {
    Origin::new(Level::Launcher, "mpirun's command line or environment")
}

pub fn config() -> Config {
    let ReceivedSettings { from_shim, from_files } = &*heard();
    let mut variables = Sources::default();
    variables.add_variables(
        &std::env::vars_os().collect::<Vec<_>>(),
        &format!("OMPI_MCA_{PREFIX}"),
        &launcher(),
    );
    let unregistered =
        variables.iter().filter(|(name, _)| !from_shim.contains_key(&(name.clone(), Level::Launcher)));
    let read_here = |name: &String, setting: &Setting| {
        from_files.iter().any(|(n, s)| n == name && s.origin.place == setting.origin.place)
    };
    let registered = from_shim
        .iter()
        .map(|((name, _), setting)| (name, setting))
        .filter(|(name, setting)| !read_here(name, setting));
    let all = from_files.iter().chain(unregistered).map(|(name, setting)| (name, setting)).chain(registered);
    all.fold(Config::new(), |config, (name, setting)| {
        config.set_from(name, &setting.text, setting.origin.clone())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_list_parameters(
    job_name: *const c_char,
    declare: unsafe extern "C" fn(*const c_char, *const c_char, *const c_char),
) {
    let mut job = Job::default();
    // SAFETY: the shim passes a C string.
    job.name = unsafe { text(job_name) };
    // Whatever makes this fail is reported when the core opens.
    for Parameter { declaration, .. } in
        Context::declarations(config().job(job)).unwrap_or_default().parameters()
    {
        let [name, default, help] = [&declaration.name, &declaration.default, &declaration.help]
            .map(|text| CString::new(text.as_str()).unwrap_or_default());
        // SAFETY: the strings outlive the call.
        unsafe { declare(name.as_ptr(), default.as_ptr(), help.as_ptr()) };
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_set(name: *const c_char, value: *const c_char, source: u32, file: *const c_char) {
    // SAFETY: the shim passes C strings.
    let [name, text, file] = [name, value, file].map(|pointer| unsafe { text(pointer) });
    let origin = match source {
        FROM_LAUNCHER => launcher(),
        FROM_FILE => Origin::new(Level::EmbedderFile, &file),
        _ => Origin::new(Level::Inherited, &format!("Open MPI's own {name}")),
    };
    heard().from_shim.insert((name, origin.level), Setting { text, origin });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn core_read_files(files: *const c_char) {
    let mut sources = Sources::default();
    // The first file on Open MPI's list wins. One that only Open MPI can parse is left to it.
    // SAFETY: the shim passes a C string.
    for file in unsafe { text(files) }.rsplit([',', ':']) {
        let _ = sources.add_file(file.as_ref(), Level::EmbedderFile);
    }
    heard().from_files = sources
        .iter()
        .filter_map(|(name, setting)| Some((name.strip_prefix(PREFIX)?.into(), setting.clone())))
        .collect();
}
