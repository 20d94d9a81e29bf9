//! A hook from outside: it signs the name of each rail, and notes the frames that pass.

use std::sync::Mutex;
use weftline::{Config, Context, Event, Rank, Tag};
use weftline_hook::btl::{Header, Module, Sent};
use weftline_hook::{Card, Component, Frames, Hook, PeerId, inner, inventory};

inventory::submit! { Component::new("a", |_| Ok(()), |_| Ok(Box::new(Sign('a')))) }
inventory::submit! { Component::new("b", |_| Ok(()), |_| Ok(Box::new(Sign('b')))) }

static PASSED: Mutex<String> = Mutex::new(String::new());

struct Sign(char);

impl Hook for Sign {
    fn wrap_frames(&mut self, card: &mut Card, inner: Box<dyn Module>) -> Box<dyn Module> {
        card.rail.push(self.0);
        Noting { inner, letter: self.0 }.into_module()
    }
}

struct Noting {
    inner: Box<dyn Module>,
    letter: char,
}

impl Frames for Noting {
    inner!(Module);

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        PASSED.lock().unwrap().push(self.letter);
        self.inner.send(peer, header, payload)
    }
}

#[test]
fn hooks_stack_in_list_order_and_events_name_the_outermost() -> weftline::Result<()> {
    let context = Context::new(Config::new().set("btl", "sm").set("hook", "a;b"))?;
    let (mut worker, peer) = (context.worker(Rank(0))?, context.worker(Rank(1))?);
    worker.send(&[1_u8], Rank(0), Tag(0))?;
    assert_eq!(*PASSED.lock().unwrap(), "ba");
    worker.add_peer(peer.address().clone())?;
    worker.iprobe(Rank(1), Tag::ANY)?;
    assert!(
        matches!(context.events().read(), Ok(Some(Event::PeerConnected { path, .. })) if path == "sm/smab")
    );
    Ok(())
}
