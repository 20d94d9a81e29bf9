//! Telling when a setting that was made for the job has not reached all of its hosts.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use weftline_mca_params::{Level, Parameter, Registry};
use weftline_opal::{Address, Profile};

fn digest(parameter: &Parameter) -> Option<u32> {
    let (_, value) = (parameter.setting.as_ref()?, parameter.value.as_ref()?);
    let hash = blake3::hash(format!("{}={value}", parameter.declaration.name).as_bytes());
    hash.as_bytes().first_chunk().copied().map(u32::from_le_bytes)
}

/// What a worker's address says of its settings.
pub fn digests(params: &Registry) -> Vec<u32> {
    params.parameters().iter().filter_map(digest).collect()
}

struct Expected {
    digest: u32,
    statement: String,
    place: String,
    is_reported: AtomicBool,
}

/// The settings that peers on other hosts should have too. An administrator's files may differ by host.
pub struct Agreement {
    expected: Vec<Expected>,
    own: Profile,
}

impl Agreement {
    pub fn new(params: &Registry, own: &Profile) -> Self {
        let expect = |parameter: &Parameter| {
            let setting = parameter.setting.as_ref()?;
            let is_the_users = setting.origin.level == Level::User
                || (Level::Tune..=Level::Explicit).contains(&setting.origin.level);
            is_the_users.then_some(Expected {
                digest: digest(parameter)?,
                statement: format!("{} is {:?}", parameter.declaration.name, setting.text),
                place: setting.origin.spelled(),
                is_reported: AtomicBool::new(false),
            })
        };
        Self { expected: params.parameters().iter().filter_map(expect).collect(), own: own.clone() }
    }

    /// A warning for each setting that this peer is the first to lack.
    pub fn check(&self, peer: &Address) -> Vec<String> {
        if self.expected.is_empty() {
            return Vec::new();
        }
        let theirs = peer.profile();
        if theirs.job != self.own.job || theirs.host.is(&self.own.host) {
            return Vec::new();
        }
        let (here, there) = (&self.own.host.name, theirs.host.name.escape_debug());
        let lacking = self.expected.iter().filter(|expected| !theirs.settings.contains(&expected.digest));
        lacking
            .filter(|expected| !expected.is_reported.swap(true, Relaxed))
            .map(|Expected { statement, place, .. }| {
                format!(
                    "{statement} on {here}, but not on {there}\n  set in: {place}\n  \
                     `weftline mpirun` sends variables and --tune files to every host"
                )
            })
            .collect()
    }
}
