//! Whether the job uses Weftline, by the user's own setting of Open MPI's `pml`.

use super::options::Options;
use std::ffi::OsString;
use std::process::Command;
use weftline::raw::Sources;

const VARIABLE: &str = "OMPI_MCA_pml";
const WEFTLINE: &str = "weftline";

/// The strongest setting and its place. The command outranks Open MPI's standing files, so they don't count.
fn users_setting(options: &Options, tuned: &Sources) -> Option<(String, String)> {
    let typed = options.mca.iter().rfind(|pair| pair.name == "pml");
    let typed = typed.map(|pair| (pair.value.clone(), "the command line".into()));
    let exported = std::env::var(VARIABLE).ok().map(|list| (list, VARIABLE.into()));
    let in_file = tuned.iter().filter(|(name, _)| name == "pml").last();
    let in_file = in_file.map(|(_, setting)| (setting.text.clone(), setting.origin.spelled()));
    typed.or(exported).or(in_file)
}

fn allows_weftline(list: &str) -> bool {
    let names_it = list.split([',', '^']).any(|name| name.trim() == WEFTLINE);
    list.trim().is_empty() || names_it != list.trim().starts_with('^')
}

/// Makes Open MPI choose Weftline and returns true, unless the user has ruled that out.
///
/// Open MPI considers a plug-in only if it is named, so a list such as `^ucx` has to be replaced.
pub fn choose(options: &Options, tuned: &Sources, arguments: &mut [OsString], command: &mut Command) -> bool {
    if let Some((list, place)) = users_setting(options, tuned).filter(|(list, _)| !allows_weftline(list)) {
        eprintln!(
            "weftline: warning: this job does not use Weftline, because pml is {list:?}\n  set in: {place}"
        );
        return false;
    }
    for pair in options.mca.iter().filter(|pair| pair.name == "pml") {
        arguments[pair.place] = WEFTLINE.into();
    }
    command.env(VARIABLE, WEFTLINE);
    true
}
