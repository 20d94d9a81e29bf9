//! Passing the ranks' output on, in whole lines so that theirs don't mix.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;

/// An unfinished line, such as a prompt, is passed on after this long, or at this length.
const TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
const LONGEST_LINE: usize = 1 << 20;

#[derive(Default)]
pub struct Output {
    threads: Vec<JoinHandle<io::Result<()>>>,
    job_ended: Arc<AtomicBool>,
}

impl Output {
    pub fn forward(&mut self, child: &mut Child) {
        let (for_output, for_errors) = (self.job_ended.clone(), self.job_ended.clone());
        self.threads.extend(
            child
                .stdout
                .take()
                .map(|from| std::thread::spawn(move || copy_lines(from, io::stdout(), &for_output))),
        );
        self.threads.extend(
            child
                .stderr
                .take()
                .map(|from| std::thread::spawn(move || copy_lines(from, io::stderr(), &for_errors))),
        );
        // Reading the terminal from the background would stop us.
        if let Some(mut to) = child.stdin.take().filter(|_| is_in_foreground()) {
            std::thread::spawn(move || io::copy(&mut io::stdin(), &mut to));
        }
    }

    /// Passes on what is left, without waiting for a process that a rank left behind to close its pipe.
    pub fn finish(self) {
        self.job_ended.store(true, SeqCst);
        for thread in self.threads {
            drop(thread.join());
        }
    }
}

fn copy_lines(mut from: impl Read + AsFd, mut to: impl Write, job_ended: &AtomicBool) -> io::Result<()> {
    let (mut held, mut chunk) = (Vec::new(), vec![0; 64 << 10]);
    let mut after_end = 0;
    loop {
        let ended = job_ended.load(SeqCst);
        let length = match poll(&mut [PollFd::new(&from, PollFlags::IN)], Some(&TIMEOUT)) {
            Ok(0) => None,
            Err(rustix::io::Errno::INTR) => continue,
            _ => Some(from.read(&mut chunk)?),
        };
        let new = &chunk[..length.unwrap_or(0)];
        after_end += if ended { new.len() } else { 0 };
        // No pipe holds more than this, so the rest is not from the rank.
        let last = length == Some(0) || (ended && length.is_none()) || after_end > LONGEST_LINE;
        let whole = match new.iter().rposition(|&byte| byte == b'\n') {
            _ if last || new.is_empty() || held.len() > LONGEST_LINE => held.len() + new.len(),
            Some(newline) => held.len() + newline + 1,
            None => 0,
        };
        held.extend_from_slice(new);
        to.write_all(&held[..whole])?;
        to.flush()?;
        held.drain(..whole);
        if last {
            return Ok(());
        }
    }
}

/// Not through rustix, which cannot express the 0 that stands for a group outside our PID namespace.
fn is_in_foreground() -> bool {
    // SAFETY: neither call takes a pointer.
    unsafe { libc::tcgetpgrp(libc::STDIN_FILENO) == libc::getpgrp() }
}
