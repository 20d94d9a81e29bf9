//! Settings, and the context that is made from them.

use crate::codes::{Result, WEFT_OK, array, check_size, given, guard, lend, text, wrong};
use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use weftline::raw::{Level, Origin};
use weftline::{Config, Context, Error, Job};

/// Settings, on top of those in the environment and the parameter files.
pub struct weft_config(pub(crate) Config);

/// The settled parameters, the components and the event queue.
pub struct weft_context(pub(crate) Context);

/// What a runtime that exchanges addresses itself knows about its job.
#[repr(C)]
pub struct weft_job {
    pub size: usize,
    /// Shared by the job's ranks and no others, so that each host prints a warning once. It may be null.
    pub name: *const c_char,
    pub rank: u32,
    /// The number of ranks, or 0 if that is not known.
    pub ranks: u32,
    /// With true, network components stay closed unless a parameter calls for them.
    pub one_host: bool,
}

fn change(config: Option<&mut weft_config>, action: impl FnOnce(Config) -> Config) -> Result {
    let config = given(config, "config")?;
    config.0 = action(std::mem::take(&mut config.0));
    Ok(WEFT_OK)
}

/// Makes empty settings.
#[unsafe(no_mangle)]
pub extern "C" fn weft_config_new() -> Box<weft_config> {
    Box::new(weft_config(Config::new()))
}

/// Frees settings, or does nothing with null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_config_free(config: Option<Box<weft_config>>) {
    drop(config);
}

/// Sets a parameter, as --mca would. It is checked when a context is made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_config_set(
    config: Option<&mut weft_config>,
    name: *const c_char,
    value: *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: they are C strings.
        let (name, value) = unsafe { (text(name, "name")?, text(value, "value")?) };
        change(config, |config| config.set(name, value))
    })
}

/// Adds a parameter file, as --tune would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_config_tune(config: Option<&mut weft_config>, file: *const c_char) -> c_int {
    // SAFETY: it is a C string.
    guard(|| unsafe { text(file, "file") }.and_then(|file| change(config, |config| config.tune(file))))
}

/// Takes each --mca NAME VALUE, -mca NAME VALUE and --tune FILE before any -- out of main's arguments.
/// After an error they are as they were.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_config_take_arguments(
    config: Option<&mut weft_config>,
    argc: Option<&mut c_int>,
    argv: *mut *mut c_char,
) -> c_int {
    guard(|| {
        let (config, count) = (given(config, "config")?, given(argc, "argc")?);
        // SAFETY: there are that many, each a C string.
        let (mut rest, word) = (unsafe { array(argv, *count as usize) }?, |word: &*mut c_char| unsafe {
            text(*word, "argument")
        });
        let (mut taken, mut kept) = (config.0.clone(), Vec::new());
        while let [first, later @ ..] = rest {
            rest = match (word(first).ok().filter(|_| !kept.is_empty()), later) {
                (Some("--"), _) => break,
                (Some("--mca" | "-mca"), [name, value, later @ ..]) => {
                    taken = taken.set_from(
                        word(name)?,
                        word(value)?,
                        Origin::new(Level::Explicit, "command line"),
                    );
                    later
                }
                (Some("--tune"), [file, later @ ..]) => {
                    taken = taken.tune(word(file)?);
                    later
                }
                (Some("--mca" | "-mca" | "--tune"), _) => {
                    return Err(wrong("--mca needs a name and a value after it, and --tune a file"));
                }
                _ => {
                    kept.push(*first);
                    later
                }
            };
        }
        kept.extend(rest);
        let (left, is_shorter) = (kept.len() as c_int, kept.len() < *count as usize);
        kept.extend(is_shorter.then_some(std::ptr::null_mut()));
        // SAFETY: these are no more than there were.
        kept.iter().enumerate().for_each(|(index, &word)| unsafe { argv.add(index).write(word) });
        (config.0, *count) = (taken, left);
        Ok(WEFT_OK)
    })
}

/// Describes the job. weft_join does that itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_config_job(config: Option<&mut weft_config>, job: Option<&weft_job>) -> c_int {
    guard(|| {
        let (described, mut job) = (given(job, "job")?, Job::default());
        check_size::<weft_job>(described.size)?;
        if !described.name.is_null() {
            // SAFETY: it is a C string.
            job.name = unsafe { text(described.name, "name") }?.into();
        }
        (job.rank, job.size, job.one_host) =
            (described.rank, Some(described.ranks).filter(|&ranks| ranks > 0), described.one_host);
        change(config, |config| config.job(job))
    })
}

pub(crate) fn settings(config: Option<&weft_config>) -> Config {
    config.map(|config| config.0.clone()).unwrap_or_default()
}

/// Reads and checks every parameter. The settings may be null, and stay the caller's.
#[unsafe(no_mangle)]
pub extern "C" fn weft_context_new(
    config: Option<&weft_config>,
    context: Option<&mut MaybeUninit<Box<weft_context>>>,
) -> c_int {
    guard(|| {
        let place = given(context, "context")?;
        place.write(Box::new(weft_context(Context::new(settings(config))?)));
        Ok(WEFT_OK)
    })
}

/// Lets go of a context, which lasts until its workers have closed too. It does nothing with null.
#[unsafe(no_mangle)]
pub extern "C" fn weft_context_free(context: Option<Box<weft_context>>) {
    guard(|| {
        drop(context);
        Ok(WEFT_OK)
    });
}

/// Hands out a parameter's value as text, which is empty if it is unset.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weft_context_parameter(
    context: Option<&weft_context>,
    name: *const c_char,
    value: Option<&mut MaybeUninit<*const c_char>>,
) -> c_int {
    guard(|| {
        // SAFETY: it is a C string.
        let (registry, name) = (given(context, "context")?.0.registry(), unsafe { text(name, "name") }?);
        let found = registry
            .find(&registry.canonical_name(name))
            .map_err(|error| Error::Parameter(error.to_string()))?;
        given(value, "value")?
            .write(lend([found.value.as_ref().map(ToString::to_string).unwrap_or_default().as_bytes()])[0]);
        Ok(WEFT_OK)
    })
}
