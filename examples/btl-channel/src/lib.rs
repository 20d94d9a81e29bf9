//! A transport between the workers of one process, over the standard library's channels.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use weftline_btl::{
    Abilities, Address, Card, Component, Environment, Fault, Header, Limits, Module, PeerId, Reach, Sent,
    Sink, Unavailable, inventory, params,
};

params! {
    struct Params: "btl_channel" {
        /// The frames that may wait for one worker.
        depth: u32 = "64", in 32..=65536;
    }
}

inventory::submit! {
    Component::new("channel", Params::declare, open).from_crate(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"))
}

/// The sender's address, a header and a payload.
type Frame = (Address, Header, Vec<u8>);

/// Every inbox that was ever opened, by the bytes in its card. A closed one is `None`.
static INBOXES: Mutex<BTreeMap<Vec<u8>, Option<SyncSender<Frame>>>> = Mutex::new(BTreeMap::new());

struct Channel {
    contact: Vec<u8>,
    inbox: Receiver<Frame>,
    own: Option<Address>,
    /// Each peer's contact, or `None` once it has been quiesced.
    peers: HashMap<PeerId, Option<Vec<u8>>>,
}

fn open(env: &Environment<'_>) -> Result<Vec<Box<dyn Module>>, Unavailable> {
    let (sender, inbox) = sync_channel(Params::read(env.params)?.depth as usize);
    let mut inboxes = INBOXES.lock().unwrap();
    let contact = inboxes.len().to_ne_bytes().to_vec();
    inboxes.insert(contact.clone(), Some(sender));
    Ok(vec![Box::new(Channel { contact, inbox, own: None, peers: HashMap::new() })])
}

fn inbox_of(contact: &[u8]) -> Option<SyncSender<Frame>> {
    INBOXES.lock().unwrap().get(contact)?.clone()
}

impl Module for Channel {
    fn card(&self) -> Card {
        // Each process is a fabric of its own.
        static FABRIC: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            format!("process {} since {:?}", std::process::id(), std::time::UNIX_EPOCH.elapsed())
        });
        let mut card = Card::new("channel", Reach::Fabric(FABRIC.clone()));
        (card.latency_ns, card.abilities, card.contact) = (300, Abilities::LOSSLESS, self.contact.clone());
        card
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        self.own = Some(own.clone());
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, card: &Card) {
        self.peers.insert(peer, Some(card.contact.clone()));
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(64 << 10, 64 << 10)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        let inbox = self.peers.get(&peer).and_then(|contact| inbox_of(contact.as_ref()?));
        match inbox.zip(self.own.clone()).map(|(inbox, own)| inbox.try_send((own, *header, payload.into()))) {
            Some(Ok(())) => Sent::Done,
            _ => Sent::Retry,
        }
    }

    fn poll(&mut self, sink: &mut dyn Sink) -> bool {
        // Looked for first, so that whatever such a peer sent is in the inbox by now.
        let closed = self
            .peers
            .iter()
            .find(|(_, contact)| contact.as_ref().is_some_and(|c| inbox_of(c).is_none()))
            .map(|(&peer, _)| peer);
        if let Ok((from, header, payload)) = self.inbox.try_recv() {
            if let Some(peer) =
                sink.introduced(from.as_bytes()).filter(|peer| self.peers.get(peer) != Some(&None))
            {
                sink.frame(peer, header, payload[..].into());
            }
        } else if let Some(peer) = closed {
            self.quiesce(peer);
            sink.down(peer, Fault::Closed);
        } else {
            return false;
        }
        true
    }

    fn quiesce(&mut self, peer: PeerId) {
        self.peers.insert(peer, None);
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        INBOXES.lock().unwrap().insert(self.contact.clone(), None);
    }
}
