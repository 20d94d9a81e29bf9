//! A peer's frames to an engine with sends and receives under way, over a lossless rail or one that can fail.
#![no_main]

use std::sync::Arc;
use weftline_bml::{Bml, ProgressEnv};
use weftline_btl::{Abilities, Address, Card, Fault, Header, Limits, Module, PeerId, Reach, Sent, Sink};
use weftline_opal::{Profile, WorkerId};
use weftline_pml::{Buffer, Engine, Envelope, Mode, Params, Pattern, Setup};

/// A header, the length of a payload with that start, and whether to ask for its place.
type Frame = ([u64; 3], u16, [u8; 40], bool);

struct Script(std::vec::IntoIter<Frame>, Card);

impl Module for Script {
    fn card(&self) -> Card {
        self.1.clone()
    }

    fn start(&mut self, _: &Address) -> Result<(), Fault> {
        Ok(())
    }

    fn connect(&mut self, _: PeerId, _: &Address, _: &Card) {}

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(Limits::LEAST_FRAME, 600)
    }

    fn send(&mut self, _: PeerId, _: &Header, _: &[u8]) -> Sent {
        Sent::Done
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        let Some((words, length, start, places)) = self.0.next() else { return false };
        let (header, mut payload) = (Header(words), start.to_vec());
        payload.resize(usize::from(length) % 4096, 7);
        match places.then(|| sink.place(PeerId(0), header, payload.len())).flatten() {
            Some(place) => {
                // SAFETY: the sink has given room for this length.
                unsafe { payload.as_ptr().copy_to(place.as_ptr(), payload.len()) };
                sink.placed(PeerId(0), header, payload.len());
            }
            None => _ = sink.frame(PeerId(0), header, payload[..].into()),
        }
        true
    }

    fn quiesce(&mut self, _: PeerId) {}
}

libfuzzer_sys::fuzz_target!(|input: (bool, Vec<Frame>)| {
    let ((can_fail, frames), mut card, mut registry) =
        (input, Card::new("script", Reach::Host), Default::default());
    card.abilities.set(Abilities::LOSSLESS, !can_fail);
    let [own, peer] = [0, 1].map(|rank| {
        let mut profile = Profile::default();
        (profile.worker, profile.credit, profile.cards) = (WorkerId([rank; 16]), 10_000, vec![card.clone()]);
        Address::new(&profile).unwrap()
    });
    let params = Params::declare(&mut registry).and_then(|()| Params::read(&registry)).unwrap();
    let progress_env = ProgressEnv {
        clock: Arc::new(|| 0),
        observer: Arc::new(|_, _| {}),
        map: Arc::default(),
        log: slog::Logger::root(slog::Discard, slog::o!()),
    };
    let (count, mut buffers) = (frames.len(), [8, 500, 3000, 8, 500, 3000].map(|length| vec![0_u8; length]));
    let mut bml = Bml::new(params.peer_timeout, progress_env);
    bml.add_modules(&own, vec![Box::new(Script(frames.into_iter(), card))], None).unwrap();
    let setup =
        Setup { params: &params, peers: Some(2), bml, matchers: Vec::new(), hooks: Default::default() };
    let mut engine = Engine::new(setup);
    let peer = engine.add_peer(peer);
    for (index, buffer) in buffers.iter_mut().enumerate() {
        // SAFETY: the buffers outlive the engine.
        let buffer = unsafe { Buffer::contiguous(buffer.as_mut_ptr(), buffer.len()) };
        let _ = match index {
            0..3 => engine.send(peer, Envelope::default(), buffer, Mode::Synchronous, None),
            _ => engine.receive(Pattern::new(0, Some(peer), None), buffer, None),
        };
        (0..=count / 3).for_each(|_| _ = index >= 3 && engine.progress());
    }
    engine.begin_closing();
    engine.progress();
});
