//! Watching the ranks, and ending the job when one fails.

use rustix::process::{Pid, Signal, kill_process_group};
use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

/// After a failure, the time for the other ranks to say what they saw before they are asked to end.
const GRACE: Duration = Duration::from_millis(300);
/// The time between asking and killing.
const TIMEOUT: Duration = Duration::from_secs(2);

pub enum Event {
    Signal(i32),
    /// A rank has left the job, though its process may not have ended yet.
    Left(usize),
    Aborted(usize, u8),
}

pub fn forward_signals(events: Sender<Event>) -> std::io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([
        SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT,
    ])?;
    std::thread::spawn(move || signals.forever().try_for_each(|signal| events.send(Event::Signal(signal))));
    Ok(())
}

struct Failure {
    rank: usize,
    status: u8,
    how: String,
}

#[derive(Default)]
struct Job {
    /// `None` once a rank has been reaped, when its id may go to another process.
    running: Vec<Option<Child>>,
    /// The ranks in the order in which they left. The first to fail is the cause, and may be reaped after its victims.
    left: Vec<usize>,
    failures: Vec<Failure>,
    /// The next signal that the job is due, and when.
    ending: Option<(Instant, Signal)>,
    /// Whether we have begun to end ranks, after which their statuses say nothing.
    stopping: bool,
}

/// Returns the status of the first rank that failed.
pub fn until_done(children: Vec<Child>, events: &Receiver<Event>) -> u8 {
    let mut job = Job { running: children.into_iter().map(Some).collect(), ..Job::default() };
    while job.running.iter().any(Option::is_some) {
        let timeout =
            job.ending.map_or(Duration::MAX, |(when, _)| when.saturating_duration_since(Instant::now()));
        match events.recv_timeout(timeout) {
            Ok(Event::Signal(SIGCHLD)) => job.reap(),
            Ok(Event::Signal(signal)) => job.pass_on(signal),
            Ok(Event::Left(rank)) => job.left.push(rank),
            Ok(Event::Aborted(rank, status)) => {
                job.fail(Failure { rank, status, how: format!("aborted with status {status}") })
            }
            Err(_) => job.escalate(),
        }
    }
    let order = |failure: &&Failure| job.left.iter().position(|&rank| rank == failure.rank);
    job.failures.iter().min_by_key(order).map_or(0, |first| {
        eprintln!("weftline: rank {} {}", first.rank, first.how);
        first.status
    })
}

impl Job {
    fn signal_all(&self, signal: Signal) {
        self.running
            .iter()
            .flatten()
            .for_each(|child| _ = kill_process_group(Pid::from_child(child), signal));
    }

    fn pass_on(&mut self, number: i32) {
        if let Some(signal) = Signal::from_named_raw(number) {
            self.signal_all(signal);
        }
        if number == SIGTSTP {
            let _ = signal_hook::low_level::emulate_default_handler(number);
        }
    }

    fn reap(&mut self) {
        for rank in 0..self.running.len() {
            let Some(Ok(Some(status))) = self.running[rank].as_mut().map(Child::try_wait) else { continue };
            self.running[rank] = None;
            if let Some(signal) = status.signal() {
                let name = signal_hook::low_level::signal_name(signal).unwrap_or("a signal");
                self.fail(Failure { rank, status: 128 + signal as u8, how: format!("was ended by {name}") });
            } else if let Some(code @ 1..) = status.code() {
                self.fail(Failure { rank, status: code as u8, how: format!("exited with status {code}") });
            }
        }
    }

    fn fail(&mut self, failure: Failure) {
        if !self.stopping {
            self.left.push(failure.rank);
            self.failures.push(failure);
            self.ending.get_or_insert((Instant::now() + GRACE, Signal::TERM));
        }
    }

    fn escalate(&mut self) {
        if let Some((_, signal)) = self.ending {
            self.reap();
            self.stopping = true;
            self.signal_all(signal);
            self.ending = Some((Instant::now() + TIMEOUT, Signal::KILL));
        }
    }
}
