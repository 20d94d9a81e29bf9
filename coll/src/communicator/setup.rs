//! Giving the members of one host their segment, without blocking.
//!
//! The first shares it and broadcasts its key. Each then says whether it has attached it, and all use it or none.

use crate::call::{Call, Reducer};
use crate::driver::Driver;
use crate::execution::Execution;
use crate::group::Group;
use crate::reduction::{Element, Operator, Reduction};
use crate::schedule::{Collective, Forced, Layout};
use crate::segment::Segment;
use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsFd;
use weftline_bml::SegmentKey;
use weftline_opal::crowd;
use weftline_pml::{Engine, Failure};

pub struct Setup {
    pub execution: Execution,
    /// The key, and then 1 while nobody has failed. It is boxed so that it stays where it is.
    word: Box<u64>,
    has_key: bool,
    segment: Option<Segment>,
    /// The caller's, which follows.
    pub call: Call,
}

fn create_and_share(host: &Group, key: SegmentKey, engine: &mut Engine) -> Option<Segment> {
    let (segment, file) = Segment::create(host.peers().len()).ok()?;
    for &peer in &host.peers()[1..] {
        engine.endpoint(peer)?.share(file.as_fd(), key).ok()?;
    }
    Some(segment)
}

fn attach(host: &Group, key: SegmentKey, engine: &mut Engine) -> Option<Segment> {
    let memory = engine.endpoint(host.peers()[0])?.attach(key).ok()?;
    Segment::of(memory, host.peers().len(), host.rank()).ok()
}

impl Setup {
    pub fn begin(host: Group, call: Call, driver: &mut impl Driver) -> Result<Self, Failure> {
        let key = SegmentKey(RandomState::new().hash_one(()));
        let segment =
            if host.rank() == 0 { driver.with(|engine| create_and_share(&host, key, engine))? } else { None };
        let layout = Layout::new(host.peers().iter().map(|_| Some(0)));
        let execution = Execution::new(host, layout, Forced::default());
        let mut setup = Self { execution, word: Box::new(key.0), has_key: false, segment, call };
        setup.start(Collective::Broadcast { root: 0, length: 8 }, None);
        Ok(setup)
    }

    fn start(&mut self, collective: Collective, reducer: Option<Reducer>) {
        let word = (&raw mut *self.word).cast();
        // SAFETY: the word has those 8 bytes, and is left alone until the call has ended.
        unsafe { self.execution.start(&Call { collective, input: word, output: word, reducer }) };
    }

    /// Goes on until it would have to wait, or gives the segment if there is one. A loss shows in the call that follows.
    pub fn advance(&mut self, driver: &mut impl Driver) -> Result<Option<Option<Segment>>, Failure> {
        while self.execution.advance(driver)? {
            let result = self.execution.take_result();
            if std::mem::replace(&mut self.has_key, true) {
                // A death can keep the result from some members only.
                let have_all_attached = result.is_ok() && *self.word == 1;
                let is_used =
                    |segment: &Segment| segment.settle(have_all_attached, crowd::is_surely_crowded());
                return Ok(Some(self.segment.take().filter(is_used)));
            }
            if self.execution.group.rank() != 0 && result.is_ok() {
                self.segment =
                    driver.with(|engine| attach(&self.execution.group, SegmentKey(*self.word), engine))?;
            }
            *self.word = self.segment.is_some().into();
            self.start(
                Collective::Allreduce { length: 8 },
                Reducer::own(Reduction { operator: Operator::Min, element: Element::U64 }),
            );
        }
        Ok(None)
    }
}
