//! Warnings for the user, and the log.

use crate::fork::Private;
use dashmap::DashMap;
use slog::{Drain, KV, Logger, Never, OwnedKVList, Record};
use std::fmt::{self, Display, Write as _};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{ErrorKind, Write as _};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::{Arc, LazyLock};

/// The messages that this process has met, each with its claim on the right to print it.
static SAID: LazyLock<DashMap<u64, Option<Private<UnixDatagram>>>> = LazyLock::new(DashMap::new);
/// Each claim holds a descriptor, and a file full of mistakes must not use them all up.
const MOST_CLAIMS: usize = 32;

/// Prints to standard error on behalf of one rank.
#[derive(Clone, Debug)]
pub struct Diagnostics {
    job: Arc<str>,
    log: Logger,
}

impl Diagnostics {
    /// `job` is a name that the job's ranks share, or empty. Log lines begin with `host` and `rank`.
    pub fn new(job: &str, host: &str, rank: u32) -> Self {
        Self { job: job.into(), log: Logger::root(Lines(format!("[{host}:{rank}]")), slog::o!()) }
    }

    /// Prints a warning, unless this process or another of the job on this host has printed the same.
    pub fn warn(&self, text: impl Display) {
        self.say(&format!("weftline: warning: {text}\n"));
    }

    /// Prints an error that the caller has no way to return, under the same rule.
    pub fn error(&self, text: impl Display) {
        self.say(&format!("weftline: {text}\n"));
    }

    /// The log of one framework, which is silent unless `verbose`.
    pub fn log(&self, framework: &'static str, verbose: bool) -> Logger {
        if verbose {
            self.log.new(slog::o!("framework" => framework))
        } else {
            Logger::root(slog::Discard, slog::o!())
        }
    }

    fn say(&self, text: &str) {
        let mut hasher = DefaultHasher::new();
        (&self.job, text).hash(&mut hasher);
        let may_claim = !self.job.is_empty() && SAID.len() < MOST_CLAIMS;
        let digest = hasher.finish();
        SAID.entry(digest).or_insert_with(|| {
            // Only one process can bind an abstract name, and it leaves nothing behind.
            let name = SocketAddr::from_abstract_name(format!("weftline-said-{digest:x}"));
            let claim = may_claim.then(|| UnixDatagram::bind_addr(&name?));
            if !matches!(&claim, Some(Err(taken)) if taken.kind() == ErrorKind::AddrInUse) {
                print(text);
            }
            claim?.ok().map(Private::new)
        });
    }
}

/// One write, so that the lines of several ranks don't mix. A closed standard error is not our failure.
fn print(text: &str) {
    let _ = std::io::stderr().write_all(text.as_bytes());
}

struct Lines(String);

impl Drain for Lines {
    type Ok = ();
    type Err = Never;

    fn log(&self, record: &Record<'_>, context: &OwnedKVList) -> Result<(), Never> {
        let (mut framework, mut pairs) = (Pairs(String::new()), Pairs(String::new()));
        let _ = (context.serialize(record, &mut framework), record.kv().serialize(record, &mut pairs));
        print(&format!("{} {}{}{}\n", self.0, record.msg(), pairs.0, framework.0));
        Ok(())
    }
}

struct Pairs(String);

impl slog::Serializer for Pairs {
    fn emit_arguments(&mut self, key: slog::Key, value: &fmt::Arguments<'_>) -> slog::Result {
        Ok(write!(self.0, " {key}={:?}", value.to_string())?)
    }
}
