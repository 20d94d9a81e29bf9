//! The server's side of PMI-1: a table of keys, and a barrier.

use super::supervise::Event;
use rustix::event::{PollFd, PollFlags, poll};
use std::collections::HashMap;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::Sender;

const LONGEST_LINE: usize = 8192;

struct Client {
    socket: Option<UnixStream>,
    unread: Vec<u8>,
    in_barrier: bool,
}

struct Server<'a> {
    name: &'a str,
    clients: Vec<Client>,
    table: HashMap<String, String>,
    events: &'a Sender<Event>,
}

/// Serves until every rank has hung up.
pub fn serve(name: &str, sockets: Vec<UnixStream>, events: &Sender<Event>) {
    let table = HashMap::from([("PMI_process_mapping".into(), format!("(vector,(0,1,{}))", sockets.len()))]);
    let clients = sockets
        .into_iter()
        .map(|socket| Client { socket: Some(socket), unread: Vec::new(), in_barrier: false })
        .collect();
    let mut server = Server { name, clients, table, events };
    while let Some(ready) = server.wait() {
        for rank in ready {
            server.read(rank);
        }
        server.settle_barrier();
    }
}

impl Server<'_> {
    /// The ranks with something to say. Those that hung up come first: what the others say may be due to that.
    fn wait(&self) -> Option<Vec<usize>> {
        let open = || {
            self.clients.iter().enumerate().filter_map(|(rank, client)| Some((rank, client.socket.as_ref()?)))
        };
        let mut watched: Vec<_> = open().map(|(_, socket)| PollFd::new(socket, PollFlags::IN)).collect();
        watched.first()?;
        let _ = poll(&mut watched, None);
        let mut ready: Vec<_> = open()
            .zip(&watched)
            .map(|((rank, _), fd)| (rank, fd.revents()))
            .filter(|(_, events)| !events.is_empty())
            .collect();
        ready.sort_by_key(|(_, events)| !events.contains(PollFlags::HUP));
        Some(ready.into_iter().map(|(rank, _)| rank).collect())
    }

    fn read(&mut self, rank: usize) {
        let (client, mut chunk) = (&mut self.clients[rank], [0; LONGEST_LINE]);
        match client.socket.as_mut().map(|socket| socket.read(&mut chunk)) {
            Some(Ok(length @ 1..)) if client.unread.len() < LONGEST_LINE => {
                client.unread.extend(&chunk[..length])
            }
            _ => return self.hang_up(rank),
        }
        while let Some(end) = self.clients[rank].unread.iter().position(|&byte| byte == b'\n') {
            let line: Vec<_> = self.clients[rank].unread.drain(..=end).collect();
            if let Some(reply) = self.answer(rank, &String::from_utf8_lossy(&line)) {
                self.tell(rank, &reply);
            }
        }
    }

    fn answer(&mut self, rank: usize, line: &str) -> Option<String> {
        let field = |key: &str| {
            line.split_whitespace()
                .find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
                .unwrap_or_default()
        };
        Some(match field("cmd") {
            "init" if field("pmi_version") == "1" => {
                "response_to_init pmi_version=1 pmi_subversion=1 rc=0".into()
            }
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=-1".into(),
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024".into(),
            "get_appnum" => "appnum appnum=0".into(),
            "get_my_kvsname" => format!("my_kvsname kvsname={}", self.name),
            "get_universe_size" => format!("universe_size size={}", self.clients.len()),
            "put" => {
                self.table.insert(field("key").into(), field("value").into());
                "put_result rc=0 msg=success".into()
            }
            "get" => match self.table.get(field("key")) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=no_such_key value=unknown".into(),
            },
            "barrier_in" => {
                self.clients[rank].in_barrier = true;
                return None;
            }
            "finalize" => {
                let _ = self.events.send(Event::Left(rank));
                "finalize_ack".into()
            }
            "abort" => {
                let _ = self.events.send(Event::Aborted(
                    rank,
                    field("exitcode").parse().ok().filter(|&code| code != 0).unwrap_or(1),
                ));
                return None;
            }
            _ => "error rc=-1 msg=unsupported_command".into(),
        })
    }

    fn tell(&mut self, rank: usize, reply: &str) {
        if self.clients[rank]
            .socket
            .as_mut()
            .is_some_and(|socket| socket.write_all(format!("cmd={reply}\n").as_bytes()).is_err())
        {
            self.hang_up(rank);
        }
    }

    fn hang_up(&mut self, rank: usize) {
        self.clients[rank].socket = None;
        let _ = self.events.send(Event::Left(rank));
    }

    /// A barrier that a rank has left without entering can never end, so those in it are hung up on.
    fn settle_barrier(&mut self) {
        let complete = self.clients.iter().all(|client| client.in_barrier);
        if complete || self.clients.iter().any(|client| client.socket.is_none() && !client.in_barrier) {
            for rank in 0..self.clients.len() {
                match std::mem::take(&mut self.clients[rank].in_barrier) {
                    true if complete => self.tell(rank, "barrier_out"),
                    true => self.hang_up(rank),
                    false => {}
                }
            }
        }
    }
}
