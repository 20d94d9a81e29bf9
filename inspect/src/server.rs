//! The sockets on which a rank's helper thread answers. They keep nothing about a caller.

use crate::board::Board;
use crate::status::Status;
use crate::wire::{self, Answer, Contact, Question};
use parking_lot::Mutex;
use rustix::net::{RecvFlags, SendFlags, recvfrom, sendto};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use weftline_opal::Service;
use weftline_opal::fork::Private;
use weftline_opal::locator::seal;

/// All that a rank answers from.
pub struct InspectState {
    pub own: Status,
    pub board: Board,
    pub links: Mutex<Vec<Contact>>,
    pub reporter: OnceLock<u32>,
}

impl InspectState {
    fn answer(&self, question: &[u8]) -> Option<Vec<u8>> {
        if let Some(rank) = wire::decode::<Question>(question)?.reporter {
            self.reporter.get_or_init(|| rank);
        }
        let (status, links) = (self.board.read(&self.own), self.links.lock().clone());
        Some(wire::encode(&Answer { status, links, reporter: self.reporter.get().copied() }))
    }
}

pub struct Responder<S: AsFd> {
    pub socket: Private<S>,
    /// For a UDP socket.
    pub key: Option<seal::Key>,
    pub desk: Arc<InspectState>,
}

impl<S: AsFd> Responder<S> {
    fn respond(&self) -> Option<()> {
        let (socket, mut question) = (self.as_fd(), [0; 64]);
        let (answer, caller) = match &self.key {
            Some(key) => {
                let (length, _, caller) = recvfrom(socket, &mut question[..], RecvFlags::DONTWAIT).ok()?;
                (seal::answer(key, &self.desk.answer(&seal::open(key, &question[..length])?)?), caller?)
            }
            None => {
                let (length, caller) = wire::receive_local(socket, &mut question)??;
                (self.desk.answer(&question[..length])?, caller)
            }
        };
        // If there is no room, the caller asks again.
        sendto(socket, &answer, SendFlags::DONTWAIT, &caller).ok().map(drop)
    }
}

impl<S: AsFd> AsFd for Responder<S> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        (*self.socket).as_fd()
    }
}

impl<S: AsFd + Send + Sync> Service for Responder<S> {
    fn serve(&self) {
        self.respond();
    }
}
