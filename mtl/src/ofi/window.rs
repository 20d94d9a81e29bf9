//! Flow control for tagged messages, which a provider does not have.
//!
//! A provider keeps each unexpected message in a buffer of many kilobytes, and takes only so many receives. So a
//! sender follows each batch of messages with a marker, and stops while two markers are unanswered. The receiver
//! answers once it has had the chance to post more receives, whether or not the messages have matched.

const BATCH: u32 = 256;
const BATCHES: u32 = 2;

/// The one byte of a datagram about the window.
#[derive(Clone, Copy)]
pub enum Signal {
    Marker = 1,
    Answer = 2,
}

impl Signal {
    pub fn parse(datagram: &[u8]) -> Option<Self> {
        [Self::Marker, Self::Answer].into_iter().find(|&signal| datagram == [signal as u8])
    }
}

/// Both directions of one link.
#[derive(Default)]
pub struct Window {
    unanswered: u32,
    unmarked: u32,
    answers_due: u32,
}

impl Window {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.unanswered < BATCH * BATCHES
    }

    /// Counts a message, and says whether a marker is now due.
    #[inline]
    pub fn count(&mut self) -> bool {
        self.unanswered += 1;
        self.unmarked += 1;
        self.unmarked >= BATCH
    }

    pub fn hear(&mut self, signal: Signal) {
        match signal {
            Signal::Marker => self.answers_due = self.answers_due.saturating_add(1),
            Signal::Answer => self.unanswered = self.unanswered.saturating_sub(BATCH),
        }
    }

    /// Gives `emit` the signals that are due, for as long as it takes them. Says whether none is left.
    pub fn signal(&mut self, may_answer: bool, mut emit: impl FnMut(Signal) -> bool) -> bool {
        while self.unmarked >= BATCH && emit(Signal::Marker) {
            self.unmarked -= BATCH;
        }
        while may_answer && self.answers_due > 0 && emit(Signal::Answer) {
            self.answers_due -= 1;
        }
        self.unmarked < BATCH && self.answers_due == 0
    }
}

#[test]
fn a_sender_stops_until_the_receiver_answers() {
    let (mut sender, mut receiver) = (Window::default(), Window::default());
    let pass = |from: &mut Window, to: &mut Window, may_answer| {
        from.signal(may_answer, |signal| Signal::parse(&[signal as u8]).map(|heard| to.hear(heard)).is_some())
    };
    for _ in 0..BATCH * BATCHES {
        assert!(sender.is_open());
        sender.count();
    }
    assert!(pass(&mut sender, &mut receiver, true));
    assert!(!pass(&mut receiver, &mut sender, false) && !sender.is_open());
    assert!(pass(&mut receiver, &mut sender, true) && sender.is_open());
}
