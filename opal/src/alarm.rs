//! A timer that wakes the helper thread.

use crate::fork::Private;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

/// Becomes readable at the earliest of the times that it was given.
pub struct Alarm {
    timer: Private<OwnedFd>,
    due: Option<Instant>,
}

impl Alarm {
    /// An alarm that is not set.
    pub fn new() -> io::Result<Self> {
        let timer =
            timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK)?;
        Ok(Self { timer: Private::new(timer), due: None })
    }

    /// Rings no later than `when`.
    pub fn set(&mut self, when: Instant) {
        if self.due.is_none_or(|due| when < due) {
            // A time of zero would stop the timer.
            let delay = when.saturating_duration_since(Instant::now()).max(Duration::from_nanos(1));
            let time = Itimerspec {
                it_interval: Default::default(),
                it_value: delay.try_into().unwrap_or_default(),
            };
            self.due = timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &time).ok().map(|_| when);
        }
    }

    /// Says whether it has rung. If so, it has forgotten every time that it was given.
    pub fn take(&mut self) -> bool {
        let rang = rustix::io::read(&self.timer, &mut [0; 8]).is_ok();
        self.due = self.due.filter(|_| !rang);
        rang
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.timer.as_fd()
    }
}

/// A descriptor that is readable whenever one of `sources` is.
pub fn any_of<'a>(sources: impl IntoIterator<Item = BorrowedFd<'a>>) -> io::Result<Private<OwnedFd>> {
    use rustix::event::epoll;
    let set = Private::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
    for source in sources {
        epoll::add(&set, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
    }
    Ok(set)
}
