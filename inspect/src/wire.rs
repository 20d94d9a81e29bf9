//! Questions and answers, each one datagram.
//!
//! On a host they pass between Unix sockets, and the kernel vouches that one user has both. Between hosts they pass over UDP,
//! sealed with the key of the rank that is asked.

use crate::status::Status;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SocketAddrAny, recvmsg, sockopt};
use rustix::process::getuid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixDatagram};
use weftline_opal::fork::Private;
use weftline_opal::locator::seal;

/// Of another release's datagrams, this byte differs.
const VERSION: u8 = 1;
pub const LONGEST: usize = 16 << 10;

/// How another host reaches a rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contact {
    pub rank: u32,
    pub key: seal::Key,
    pub places: Vec<SocketAddr>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Question {
    /// A rank that asks to be the one which reports the job's stall.
    pub reporter: Option<u32>,
}

/// A rank's status, and the way to others.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub(crate) status: Status,
    pub(crate) links: Vec<Contact>,
    /// The first that has asked for that.
    pub(crate) reporter: Option<u32>,
}

impl Answer {
    /// The status in these bytes, if they are an answer.
    pub fn status_in(bytes: &[u8]) -> Option<Status> {
        decode::<Self>(bytes).map(|answer| answer.status)
    }
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, vec![VERSION]).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes.strip_prefix(&[VERSION])?).ok()?;
    rest.is_empty().then_some(value)
}

/// How the names of this user's sockets begin: those of one job, or of all.
pub fn prefix(purpose: &str, job: Option<&str>) -> String {
    let digest = job.map(|job| format!("{}-", &blake3::hash(job.as_bytes()).to_hex()[..16]));
    format!("weftline-{purpose}-{}-{}", getuid().as_raw(), digest.unwrap_or_default())
}

pub fn bind(name: &str) -> io::Result<Private<UnixDatagram>> {
    let socket = Private::new(UnixDatagram::bind_addr(&net::SocketAddr::from_abstract_name(name)?)?);
    sockopt::set_socket_passcred(&*socket, true)?;
    Ok(socket)
}

/// Takes the next datagram, and gives its length and its sender. The inner value is `None` for one of another user's.
pub fn receive_local(socket: impl AsFd, into: &mut [u8]) -> Option<Option<(usize, SocketAddrAny)>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    let received = recvmsg(socket, &mut [IoSliceMut::new(into)], &mut control, flags).ok()?;
    let is_own =
        |message| matches!(message, RecvAncillaryMessage::ScmCredentials(sender) if sender.uid == getuid());
    Some(received.address.filter(|_| control.drain().any(is_own)).map(|sender| (received.bytes, sender)))
}
