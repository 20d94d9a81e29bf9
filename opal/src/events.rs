//! What happens to a context's peers, paths and ports, queued for whoever wants to know.

use crate::fork::Private;
use rustix::event::{EventfdFlags, eventfd};
use std::collections::{HashMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Something that happened. Ranks are the numbers that the workers were given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A peer is used for the first time.
    #[non_exhaustive]
    PeerConnected {
        /// The peer.
        rank: u32,
        /// The best path to it, such as `tcp/eth0`.
        path: String,
    },
    /// A peer has finished, died, or cannot be reached any more.
    #[non_exhaustive]
    PeerLost {
        /// The peer.
        rank: u32,
        /// Which of those, and why.
        cause: String,
    },
    /// One path to a peer has failed, or works again.
    #[non_exhaustive]
    PathChanged {
        /// The peer.
        rank: u32,
        /// The path.
        path: String,
        /// Why it failed. `None` if it is back.
        failure: Option<String>,
    },
    /// A verbs port has become active.
    #[non_exhaustive]
    PortUp {
        /// Its name, such as `mlx5_0:1`.
        port: String,
    },
    /// A verbs port is no longer active.
    #[non_exhaustive]
    PortDown {
        /// Its name.
        port: String,
    },
    /// What was given to [`Events::write`].
    User(Vec<u8>),
}

/// An error that a transport met, whether or not the job went on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {text} ({code})")]
#[non_exhaustive]
pub struct ErrorEvent {
    /// The rail, or `events` if the queue itself overflowed.
    pub origin: String,
    /// The provider's own code: an `errno`, a verbs completion status, or libfabric's error.
    pub code: i32,
    /// The provider's words for it.
    pub text: String,
}

/// Why the queue could not be read or written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QueueError {
    /// Errors come first. Take them with [`Events::read_error`].
    #[error("an error is waiting in the event queue; read that first")]
    ErrorWaiting,
    /// The event was not taken.
    #[error("the event queue is full; read from it, or raise event_queue_size")]
    Full,
}

#[derive(Default)]
struct Queues {
    events: VecDeque<Event>,
    errors: VecDeque<ErrorEvent>,
    capacity: usize,
    dropped: u64,
    is_signalled: bool,
    /// Each worker hears of a port's change, and the context tells of it once.
    ports: HashMap<String, bool>,
}

impl Queues {
    fn has_error(&self) -> bool {
        self.dropped > 0 || !self.errors.is_empty()
    }

    fn has_any(&self) -> bool {
        self.has_error() || !self.events.is_empty()
    }

    fn events(&mut self) -> Result<&mut VecDeque<Event>, QueueError> {
        if self.has_error() { Err(QueueError::ErrorWaiting) } else { Ok(&mut self.events) }
    }
}

struct Shared {
    queues: Mutex<Queues>,
    arrival: Condvar,
    signal: Private<OwnedFd>,
}

/// A context's event queue. Any thread may use it, and its descriptor is readable while it holds anything.
///
/// It keeps `event_queue_size` events and as many errors. Later ones are dropped, and an error says how many.
#[derive(Clone)]
pub struct Events(Arc<Shared>);

impl Events {
    pub(crate) fn new() -> std::io::Result<Self> {
        let signal = Private::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        Ok(Self(Arc::new(Shared { queues: Mutex::default(), arrival: Condvar::new(), signal })))
    }

    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.0.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change<T>(&self, mut queues: MutexGuard<'_, Queues>, action: impl FnOnce(&mut Queues) -> T) -> T {
        let result = action(&mut queues);
        let has_any = queues.has_any();
        match (std::mem::replace(&mut queues.is_signalled, has_any), has_any) {
            (false, true) => {
                let _ = rustix::io::write(&self.0.signal, &1_u64.to_ne_bytes());
                self.0.arrival.notify_all();
            }
            (true, false) => _ = rustix::io::read(&self.0.signal, &mut [0; 8]),
            _ => {}
        }
        result
    }

    /// Takes the oldest event, if there is one.
    pub fn read(&self) -> Result<Option<Event>, QueueError> {
        self.read_within(Duration::ZERO)
    }

    /// The same, waiting at most `timeout` for one.
    pub fn read_within(&self, timeout: Duration) -> Result<Option<Event>, QueueError> {
        let waited = self.0.arrival.wait_timeout_while(self.lock(), timeout, |queues| !queues.has_any());
        self.change(waited.unwrap_or_else(PoisonError::into_inner).0, |queues| {
            Ok(queues.events()?.pop_front())
        })
    }

    /// Gives the oldest event and leaves it there.
    pub fn peek(&self) -> Result<Option<Event>, QueueError> {
        Ok(self.lock().events()?.front().cloned())
    }

    /// Takes the oldest error, if there is one.
    pub fn read_error(&self) -> Option<ErrorEvent> {
        self.change(self.lock(), |queues| {
            queues.errors.pop_front().or_else(|| {
                let dropped = Some(std::mem::take(&mut queues.dropped)).filter(|&dropped| dropped > 0)?;
                let text = format!(
                    "the queue overflowed and dropped {dropped} entries; read it sooner, or raise event_queue_size"
                );
                Some(ErrorEvent { origin: "events".into(), code: libc::EOVERFLOW, text })
            })
        })
    }

    /// Queues bytes of the caller's own, which come back as [`Event::User`].
    pub fn write(&self, bytes: &[u8]) -> Result<(), QueueError> {
        self.change(self.lock(), |queues| {
            let has_room = queues.events.len() < queues.capacity;
            has_room.then(|| queues.events.push_back(Event::User(bytes.into()))).ok_or(QueueError::Full)
        })
    }

    fn publish(&self, event: Event) {
        self.change(self.lock(), |queues| match queues.events.len() < queues.capacity {
            true => queues.events.push_back(event),
            false => queues.dropped += 1,
        });
    }
}

/// How the rest of Weftline fills the queue.
#[doc(hidden)]
impl Events {
    pub fn set_capacity(&self, capacity: usize) {
        self.lock().capacity = capacity;
    }

    pub fn peer_connected(&self, rank: u32, path: String) {
        self.publish(Event::PeerConnected { rank, path });
    }

    pub fn peer_lost(&self, rank: u32, cause: String) {
        self.publish(Event::PeerLost { rank, cause });
    }

    pub fn path_changed(&self, rank: u32, path: String, failure: Option<String>) {
        self.publish(Event::PathChanged { rank, path, failure });
    }

    pub fn port_changed(&self, port: String, is_up: bool) {
        if self.lock().ports.insert(port.clone(), is_up) != Some(is_up) {
            self.publish(if is_up { Event::PortUp { port } } else { Event::PortDown { port } });
        }
    }

    pub fn error(&self, origin: &str, code: i32, text: &str) {
        self.change(self.lock(), |queues| match queues.errors.len() < queues.capacity {
            true => queues.errors.push_back(ErrorEvent { origin: origin.into(), code, text: text.into() }),
            false => queues.dropped += 1,
        });
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.signal.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::event::{PollFd, PollFlags, poll};

    fn queue(capacity: usize) -> Events {
        Events::new().inspect(|events| events.set_capacity(capacity)).unwrap()
    }

    fn is_readable(events: &Events) -> bool {
        poll(&mut [PollFd::new(events, PollFlags::IN)], Some(&Default::default())) == Ok(1)
    }

    #[test]
    fn a_users_event_comes_back_untouched_and_wakes_a_reader() {
        let (events, own) = (queue(2), Some(Event::User(vec![0, 255])));
        assert_eq!((events.read_within(Duration::from_millis(1)), is_readable(&events)), (Ok(None), false));
        events.write(&[0, 255]).unwrap();
        assert_eq!((events.peek(), is_readable(&events)), (Ok(own.clone()), true));
        assert_eq!((events.read(), is_readable(&events)), (Ok(own.clone()), false));
        let reader = events.clone();
        let reader = std::thread::spawn(move || reader.read_within(Duration::MAX));
        events.write(&[0, 255]).unwrap();
        assert_eq!(reader.join().unwrap(), Ok(own));
    }

    #[test]
    fn errors_come_first_and_an_overflow_is_one() {
        let events = queue(1);
        (0..3).for_each(|rank| events.peer_lost(rank, "gone".into()));
        events.error("tcp/eth0", 104, "reset");
        assert_eq!(
            (events.write(b""), events.read()),
            (Err(QueueError::Full), Err(QueueError::ErrorWaiting))
        );
        assert_eq!(events.read_error().unwrap().to_string(), "tcp/eth0: reset (104)");
        assert!(events.read_error().unwrap().text.contains("dropped 2"));
        assert!(matches!(events.read(), Ok(Some(Event::PeerLost { rank: 0, .. }))) && !is_readable(&events));
    }
}
