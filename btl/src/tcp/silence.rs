//! Telling a dead connection from a busy peer, by what the peer's kernel answers.

use super::socket::{Socket, Target};
use rustix::io::Errno;
use rustix::net::sockopt;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};
use weftline_opal::limits;

/// The kernel's states of a connection.
const ESTABLISHED: u8 = 1;
const SYN_SENT: u8 = 2;
const CLOSED: u8 = 7;

/// Fields that the kernel does not have stay 0.
pub fn tcp_info(socket: &Socket) -> libc::tcp_info {
    let mut length = size_of::<libc::tcp_info>() as libc::socklen_t;
    // SAFETY: the structure is plain data, and the call writes no more than its length.
    unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        libc::getsockopt(
            socket.as_fd().as_raw_fd(),
            libc::IPPROTO_TCP,
            libc::TCP_INFO,
            (&raw mut info).cast(),
            &mut length,
        );
        info
    }
}

pub fn large_packets_lost() -> io::Error {
    io::Error::other(
        "small packets get through but large ones are lost; the likely cause is an MTU that is larger on this \
         interface than somewhere on the way, so compare them with `ping -M do -s SIZE`",
    )
}

/// Watches a connection that has data to send, which the kernel would keep trying for a quarter of an hour.
/// `TCP_USER_TIMEOUT` would also end one whose peer merely isn't reading.
#[derive(Default)]
pub struct Watch {
    /// Since when the kernel has been retransmitting, and the bytes that were acknowledged then.
    stalled: Option<(Instant, u64)>,
    /// An idle second connection and when it was dialled, while the peer's window is closed. The kernel asks after
    /// a closed window ever more rarely, but after an idle connection every second.
    probe: Option<(Socket, Instant)>,
}

/// The round of checks.
#[derive(Clone, Copy)]
pub struct Round {
    pub now: Instant,
    /// How much silence ends a connection.
    pub limit: Duration,
}

impl Watch {
    /// An error that is left for the next poll is put in `broken`.
    pub fn check(
        &mut self,
        socket: &Socket,
        broken: &mut Option<Errno>,
        target: Option<&Target>,
        round: Round,
    ) -> io::Result<()> {
        let info = tcp_info(socket);
        if info.tcpi_state == CLOSED {
            let error =
                *broken.get_or_insert(sockopt::socket_error(socket)?.err().unwrap_or(Errno::CONNRESET));
            // What is unread may be the close frame of a peer that has finished, and one that lives will call again.
            let is_left_for_poll = error != Errno::TIMEDOUT && rustix::io::ioctl_fionread(socket)? > 0;
            return if is_left_for_poll { Ok(()) } else { Err(error.into()) };
        }
        let silence = Duration::from_millis(info.tcpi_last_ack_recv.into());
        if info.tcpi_backoff > 0 && info.tcpi_snd_wnd == 0 {
            self.stalled = None;
            return self.check_closed_window(silence, target, round);
        }
        self.probe = None;
        self.check_retransmissions(&info, silence, round)
    }

    fn check_retransmissions(
        &mut self,
        info: &libc::tcp_info,
        silence: Duration,
        round: Round,
    ) -> io::Result<()> {
        if info.tcpi_retransmits == 0 && info.tcpi_probes == 0 {
            self.stalled = None;
            return Ok(());
        }
        self.stalled.take_if(|&mut (_, acknowledged)| acknowledged != info.tcpi_bytes_acked);
        let &mut (since, _) = self.stalled.get_or_insert((round.now, info.tcpi_bytes_acked));
        let stalled_for = round.now - since;
        if stalled_for >= round.limit / 2 && silence >= round.limit {
            return Err(Errno::TIMEDOUT.into());
        }
        // The peer's kernel is heard, has room, and yet acknowledges nothing.
        if stalled_for >= round.limit && info.tcpi_retransmits > 0 && silence < round.limit / 2 {
            return Err(large_packets_lost());
        }
        Ok(())
    }

    fn check_closed_window(
        &mut self,
        silence: Duration,
        target: Option<&Target>,
        round: Round,
    ) -> io::Result<()> {
        let Some((probe, dialled)) = &self.probe else {
            match target.filter(|_| silence >= round.limit / 4).map(|target| target.call(round.limit)) {
                Some(Ok(probe)) => self.probe = Some((probe, round.now)),
                // The interface or its route is gone.
                Some(Err(error)) if silence >= round.limit && !limits::is_limit(&error) => return Err(error),
                _ => {}
            }
            return Ok(());
        };
        match tcp_info(probe).tcpi_state {
            ESTABLISHED => Ok(()),
            SYN_SENT if round.now - *dialled < round.limit / 2 || silence < round.limit => Ok(()),
            SYN_SENT => Err(Errno::TIMEDOUT.into()),
            _ => match sockopt::socket_error(probe)? {
                // The peer has hung up to make room for another caller.
                Ok(()) | Err(Errno::CONNRESET | Errno::PIPE) => {
                    self.probe = None;
                    Ok(())
                }
                Err(error) => Err(error.into()),
            },
        }
    }
}
