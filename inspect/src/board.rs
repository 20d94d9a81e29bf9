//! Where a worker's threads post their long waits, for the helper thread to read.

use crate::status::{State, Status, Unmatched, Wait};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// So that an answer fits a datagram.
const MOST_WAITS: usize = 4;

struct Posting {
    wait: Wait,
    began: Instant,
    renewed: Instant,
}

#[derive(Default)]
struct Contents {
    waits: BTreeMap<u64, Posting>,
    last_number: u64,
    polling: Option<Posting>,
    unmatched: (Vec<Unmatched>, u64),
    is_finalizing: bool,
}

/// No call that ends within a few milliseconds touches it.
#[derive(Default)]
pub struct Board(Mutex<Contents>);

impl Posting {
    fn is_fresh(&self) -> bool {
        self.renewed.elapsed() < 3 * Board::RENEWAL
    }

    /// One that has not been renewed is busy, and may need something else by now.
    fn read(&self) -> Wait {
        let (milliseconds, is_certain) =
            (self.began.elapsed().as_millis() as u64, self.wait.is_certain && self.is_fresh());
        Wait { milliseconds, is_certain, ..self.wait.clone() }
    }
}

impl Board {
    /// How often an idle thread posts again.
    pub const RENEWAL: Duration = Duration::from_millis(200);
    /// The needs of a wait, and the unmatched messages, that are posted.
    pub const MOST_LISTED: usize = 16;

    /// Posts a wait or renews it, and gives its number. A new one has 0.
    pub fn post(&self, mut wait: Wait, began: Instant, unmatched: (Vec<Unmatched>, u64)) -> u64 {
        let mut contents = self.0.lock();
        if wait.number == 0 {
            contents.last_number += 1;
            wait.number = contents.last_number;
        }
        let number = wait.number;
        contents.waits.insert(number, Posting { wait, began, renewed: Instant::now() });
        (contents.unmatched, contents.polling) = (unmatched, None);
        number
    }

    /// The wait with this number has ended.
    pub fn withdraw(&self, number: u64) {
        let mut contents = self.0.lock();
        contents.waits.remove(&number);
        contents.polling = None;
    }

    /// Whether [`Board::post_polling`] is due.
    pub fn wants_polling(&self) -> bool {
        let contents = self.0.lock();
        contents.waits.is_empty()
            && contents.polling.as_ref().is_none_or(|last| last.renewed.elapsed() >= Self::RENEWAL)
    }

    /// The caller keeps polling in vain, with these requests.
    pub fn post_polling(&self, wait: Wait, unmatched: (Vec<Unmatched>, u64)) {
        let (mut contents, now) = (self.0.lock(), Instant::now());
        let began = contents.polling.take().filter(Posting::is_fresh).map_or(now, |last| last.began);
        (contents.polling, contents.unmatched) = (Some(Posting { wait, began, renewed: now }), unmatched);
    }

    /// The program will make no further call.
    pub fn post_finalizing(&self) {
        self.0.lock().is_finalizing = true;
    }

    /// Completes a status that says who the rank is.
    pub(crate) fn read(&self, own: &Status) -> Status {
        let contents = self.0.lock();
        let (state, waits) = match contents.polling.as_ref().filter(|polling| polling.is_fresh()) {
            _ if !contents.waits.is_empty() => {
                (State::Waiting, contents.waits.values().take(MOST_WAITS).map(Posting::read).collect())
            }
            _ if contents.is_finalizing => return Status { state: State::Finalizing, ..own.clone() },
            Some(polling) => (State::Polling, vec![polling.read()]),
            None => return own.clone(),
        };
        let (unmatched, unmatched_count) = contents.unmatched.clone();
        Status { state, waits, unmatched, unmatched_count, ..own.clone() }
    }
}
