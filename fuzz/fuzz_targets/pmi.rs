//! What a rank says to the PMI server of `weftline run`, and what a server says to a rank.
#![no_main]

#[path = "../../src/launcher/pmi.rs"]
#[allow(dead_code)]
mod client;
#[path = "../../cli/src/run/pmi.rs"]
mod server;

use std::io::Write;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use weftline::{Address, Job};

/// What the two files expect beside them.
mod supervise {
    #[allow(dead_code)]
    pub enum Event {
        Left(usize),
        Aborted(usize, u8),
    }
}

trait Launcher {
    fn exchange(&mut self, address: &[u8]) -> Result<(), String>;
    fn fetch(&mut self, rank: u32) -> Result<Vec<u8>, String>;
    fn leave(&mut self);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (mut rank, launcher) = UnixStream::pair().unwrap();
    rank.write_all(bytes).and_then(|()| rank.shutdown(std::net::Shutdown::Write)).unwrap();
    launcher.set_nonblocking(true).unwrap();
    server::serve("job", vec![launcher], &std::sync::mpsc::channel().0);

    // Packets, so that the client gets one reply for each request.
    let flags = rustix::net::SocketFlags::NONBLOCK;
    let (rank, launcher) = rustix::net::socketpair(
        rustix::net::AddressFamily::UNIX,
        rustix::net::SocketType::SEQPACKET,
        flags,
        None,
    )
    .unwrap();
    let opening: [&[u8]; 2] = [b"cmd=response_to_init\n", b"cmd=my_kvsname\n"];
    opening
        .into_iter()
        .chain(bytes.split_inclusive(|&byte| byte == b'\n'))
        .for_each(|reply| _ = rustix::io::write(&launcher, reply));
    for (name, value) in [("PMI_FD", rank.as_raw_fd()), ("PMI_RANK", 0), ("PMI_SIZE", 2)] {
        // SAFETY: no other thread reads the environment.
        unsafe { std::env::set_var(name, value.to_string()) };
    }
    let mut client = client::Client::join(&mut Job::default()).unwrap();
    let _ = (
        client.fetch(1).map(|address| Address::from_bytes(&address)),
        client.exchange(b"own"),
        client.leave(),
    );
});
