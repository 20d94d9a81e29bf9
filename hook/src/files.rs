//! The files that hooks leave, one for each rank.

use crate::{Environment, Identity};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use weftline_opal::{WorkerId, limits};

/// What a file holds: `perf` or `trace`.
#[derive(Clone, Copy)]
pub struct Kind(pub &'static str);

impl Kind {
    /// The version of the formats that this release writes.
    pub const VERSION: u32 = 1;

    fn file_name(self, rank: u32) -> String {
        format!("{}-{rank}.json", self.0)
    }

    /// The folder, within its parent's, of a job that was spawned.
    pub fn folder_of_spawned(job: &str) -> String {
        format!("spawned-{}", job.replace(|c: char| !c.is_ascii_alphanumeric(), "-"))
    }

    /// The rank that a file of this kind is named for.
    pub fn rank_of(self, file: &Path) -> Option<u32> {
        file.file_name()?
            .to_str()?
            .strip_prefix(self.0)?
            .strip_prefix('-')?
            .strip_suffix(".json")?
            .parse()
            .ok()
    }
}

/// What every file says of its writer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Origin {
    pub version: u32,
    pub job: String,
    /// Random, and the same in all files of one job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    pub ranks: Option<u32>,
    pub rank: u32,
    pub host: String,
    /// Whether the rank had not closed yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_snapshot: bool,
}

/// Past the limit on a file's size it only counts, so that the error can say how much would do.
struct Measured<'a> {
    file: &'a File,
    bytes: u64,
}

impl Write for Measured<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        if limits::check_file_size(self.bytes).is_ok() {
            self.file.write_all(bytes)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Writes a file whole or not at all.
pub fn write_whole(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let folder = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
    let draft = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
    let mut out = BufWriter::new(Measured { file: draft.as_file(), bytes: 0 });
    write(&mut out)?;
    limits::check_file_size(out.into_inner().map_err(|failure| failure.into_error())?.bytes)?;
    draft.as_file().sync_all()?;
    Ok(draft.persist(path).map(drop)?)
}

/// Where one hook of one rank will write.
#[derive(Clone)]
pub struct Destination {
    kind: Kind,
    folder: PathBuf,
    origin: Origin,
    first_worker: Arc<OnceLock<WorkerId>>,
}

impl Destination {
    /// Tries the folder now, so that a job does not run for a week before finding that it cannot write.
    pub fn new(env: &Environment<'_>, kind: Kind, folder: &Path) -> Result<Self, String> {
        let job = &env.runtime.job;
        let origin =
            Origin { version: Kind::VERSION, job: job.name.clone(), ranks: job.size, ..Origin::default() };
        let folder =
            &if job.is_spawned { folder.join(Kind::folder_of_spawned(&job.name)) } else { folder.into() };
        // The program may change its working folder.
        let this = Self {
            kind,
            folder: std::path::absolute(Path::new(".").join(folder)).unwrap_or(folder.into()),
            origin,
            first_worker: env.runtime.first_worker.clone(),
        };
        this.attempt(|| tempfile::tempfile_in(&this.folder).map(drop)).map(|()| this)
    }

    pub fn identify(&mut self, own: Identity<'_>) {
        (self.origin.rank, self.origin.host) = (own.rank, own.host.into());
    }

    pub fn origin(&self) -> Origin {
        let run =
            self.first_worker.get().map(|worker| format!("{:08x}", u128::from_le_bytes(worker.0) as u32));
        Origin { run, ..self.origin.clone() }
    }

    pub fn write(&self, contents: &impl Serialize) -> Result<(), String> {
        let file = self.folder.join(self.kind.file_name(self.origin.rank));
        self.attempt(|| write_whole(&file, |out| Ok(serde_json::to_writer(out, contents)?)))
    }

    fn attempt(&self, action: impl Fn() -> io::Result<()>) -> Result<(), String> {
        let attempt = || std::fs::create_dir_all(&self.folder).and_then(|()| action());
        limits::with_descriptors(attempt).map_err(|error| {
            let problem = format!("cannot write in {}: {error}", self.folder.display());
            if limits::is_limit(&error) {
                problem
            } else {
                format!("{problem}; set hook_{}_dir to another folder", self.kind.0)
            }
        })
    }
}
