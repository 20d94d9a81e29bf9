//! A client of PMI-1, which `weftline run` and MPICH's `mpiexec` speak: lines of `key=value` words on an
//! inherited socket.

use super::Launcher;
use crate::{Address, Job};
use std::io::{BufRead, BufReader, Read};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use weftline_opal::fork::Private;

pub const DESCRIPTOR: &str = "PMI_FD";
const LONGEST_LINE: u64 = 8192;
/// The bytes of address in one value. As hex, with the rest of its line, this fits every server's limits.
const PART: usize = 240;

pub struct Client {
    socket: Private<UnixStream>,
    store: String,
    rank: u32,
}

fn number<T: std::str::FromStr>(variable: &str) -> Result<T, String> {
    let text = std::env::var(variable).unwrap_or_default();
    text.parse().map_err(|_| format!("{variable} is {text:?}, which is not a number"))
}

fn field<'a>(reply: &'a str, key: &str) -> Option<&'a str> {
    reply.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

impl Client {
    pub fn join(job: &mut Job) -> Result<Self, String> {
        let descriptor = RawFd::from(number::<u16>(DESCRIPTOR)?);
        // SAFETY: it is only duplicated, which fails cleanly if the launcher left nothing open there.
        let socket = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned();
        let socket = socket.map_err(|error| {
            format!("{DESCRIPTOR} is {descriptor}, which is not open ({error}); unset it to run alone")
        })?;
        let mut client =
            Self { socket: Private::new(socket.into()), store: String::new(), rank: number("PMI_RANK")? };
        client.ask("init pmi_version=1 pmi_subversion=1", "response_to_init")?;
        client.store =
            field(&client.ask("get_my_kvsname", "my_kvsname")?, "kvsname").unwrap_or_default().into();
        (job.name, job.rank, job.size) = (client.store.clone(), client.rank, Some(number("PMI_SIZE")?));
        job.one_host = number("MPI_LOCALNRANKS").ok() == job.size;
        Ok(client)
    }

    fn ask(&mut self, request: &str, answer: &str) -> Result<String, String> {
        let command = request.split(' ').next().unwrap_or_default();
        let line = format!("cmd={request}\n");
        let mut reply = String::new();
        // The server says nothing unasked, so the reader's buffer never holds more than this reply.
        rustix::net::send(&self.socket, line.as_bytes(), rustix::net::SendFlags::NOSIGNAL)
            .map_err(Into::into)
            .and_then(|_| BufReader::new((&*self.socket).take(LONGEST_LINE)).read_line(&mut reply))
            .map_err(|error| format!("{command} failed: {error}"))?;
        if reply.is_empty() {
            Err(format!("it hung up during {command}; another rank may have ended without joining"))
        } else if field(&reply, "cmd") != Some(answer) || field(&reply, "rc").is_some_and(|code| code != "0")
        {
            Err(format!("it answered {command} with {:?}", reply.trim_end()))
        } else {
            Ok(reply)
        }
    }
}

impl Launcher for Client {
    /// A part shorter than [`PART`] is the last. The `x` keeps an empty one from being no value at all.
    fn exchange(&mut self, address: &[u8]) -> Result<(), String> {
        for (index, start) in (0..=address.len()).step_by(PART).enumerate() {
            let value = hex::encode(&address[start..address.len().min(start + PART)]);
            self.ask(
                &format!("put kvsname={} key=weftline-{}-{index} value=x{value}", self.store, self.rank),
                "put_result",
            )?;
        }
        self.ask("barrier_in", "barrier_out").map(drop)
    }

    fn fetch(&mut self, rank: u32) -> Result<Vec<u8>, String> {
        let mut address = Vec::new();
        for index in 0..=Address::LARGEST / PART {
            let reply =
                self.ask(&format!("get kvsname={} key=weftline-{rank}-{index}", self.store), "get_result")?;
            let part = field(&reply, "value").and_then(|value| hex::decode(value.strip_prefix('x')?).ok());
            let part = part.ok_or_else(|| format!("it has a damaged address for rank {rank}"))?;
            address.extend(&part);
            if part.len() < PART {
                break;
            }
        }
        Ok(address)
    }

    fn leave(&mut self) {
        let _ = self.ask("finalize", "finalize_ack");
    }
}
