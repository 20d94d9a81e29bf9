//! Telling a dead connection from a busy peer, by what the peer's kernel answers.

use super::door::Socket;
use rustix::io::Errno;
use rustix::net::sockopt;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

/// The state of a connection that was reset, or that the kernel gave up.
const CLOSED: u8 = 7;

/// Watches a connection that has data to send, which the kernel would keep trying for a quarter of an hour.
/// `TCP_USER_TIMEOUT` would also end one whose peer merely isn't reading.
#[derive(Default)]
pub struct Watch {
    unanswered_since: Option<Instant>,
}

impl Watch {
    /// An error that is left for the next poll is put in `broken`.
    pub fn check(
        &mut self,
        socket: &Socket,
        broken: &mut Option<Errno>,
        silence: Duration,
        now: Instant,
    ) -> io::Result<()> {
        // SAFETY: the structure is plain data, and the call writes no more than its length.
        let info = unsafe {
            let (mut info, mut length) =
                (std::mem::zeroed::<libc::tcp_info>(), size_of::<libc::tcp_info>() as _);
            libc::getsockopt(
                socket.as_fd().as_raw_fd(),
                libc::IPPROTO_TCP,
                libc::TCP_INFO,
                (&raw mut info).cast(),
                &mut length,
            );
            info
        };
        if info.tcpi_state == CLOSED {
            let error =
                *broken.get_or_insert(sockopt::socket_error(socket)?.err().unwrap_or(Errno::CONNRESET));
            // What is unread may be the farewell of a peer that closed, and a peer that lives will call again.
            let is_left_for_poll = error != Errno::TIMEDOUT && rustix::io::ioctl_fionread(socket)? > 0;
            return if is_left_for_poll { Ok(()) } else { Err(error.into()) };
        }
        let (is_asking, quiet) = (
            info.tcpi_retransmits > 0 || info.tcpi_probes > 0,
            Duration::from_millis(info.tcpi_last_ack_recv.into()),
        );
        self.unanswered_since =
            is_asking.then(|| self.unanswered_since.filter(|&since| now - since <= quiet).unwrap_or(now));
        match self.unanswered_since {
            Some(since) if now - since >= silence / 2 && quiet >= silence => Err(Errno::TIMEDOUT.into()),
            _ => Ok(()),
        }
    }
}
