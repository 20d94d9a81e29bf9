//! Which host this is.

use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::fs::MetadataExt;

/// One kernel and one network namespace: the processes that can reach each other's abstract sockets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    /// The name for messages. It takes no part in telling hosts apart.
    pub name: String,
    /// The kernel's boot id.
    pub boot: u128,
    /// The network namespace's inode.
    pub network: u64,
}

impl Host {
    /// The host of the calling process.
    pub fn here() -> io::Result<Self> {
        let in_proc = |e: io::Error| {
            if e.kind() != io::ErrorKind::NotFound {
                return e;
            }
            io::Error::new(e.kind(), format!("cannot identify this host; is /proc mounted? {e}"))
        };
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").map_err(in_proc)?;
        Ok(Self {
            name: rustix::system::uname().nodename().to_string_lossy().into(),
            boot: u128::from_str_radix(&boot.trim().replace('-', ""), 16).map_err(io::Error::other)?,
            network: std::fs::metadata("/proc/thread-self/ns/net").map_err(in_proc)?.ino(),
        })
    }

    /// Whether both are the same host.
    pub fn is(&self, other: &Self) -> bool {
        (self.boot, self.network) == (other.boot, other.network)
    }
}

/// 128 bits that nobody can guess.
pub fn random() -> io::Result<u128> {
    let mut bytes = [0; 16];
    getrandom(&mut bytes, GetRandomFlags::empty())?;
    Ok(u128::from_ne_bytes(bytes))
}
