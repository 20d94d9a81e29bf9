//! A library's module behind the Rust contract.

use super::abi::{self, State, Table};
use crate::{
    Abilities, Address, Card, Environment, Fault, Flow, Header, Limits, Module, Payload, PeerId, Reach, Sent,
    Sink, Unavailable,
};
use std::ffi::{CString, c_char};
use std::os::fd::BorrowedFd;
use weftline_mca_params::Value;
use weftline_opal::fork::OwnerProcess;

const MOST_MODULES: u32 = 64;

/// A table that has every function that it must.
#[derive(Clone, Copy)]
pub struct Functions(&'static Table);

impl Functions {
    /// The error names the first that is missing.
    pub fn of(table: &'static Table) -> Result<Self, &'static str> {
        macro_rules! require {
            ($($function:ident),*) => { $(table.$function.ok_or(stringify!($function))?;)* };
        }
        require!(open, close, start, connect, send, poll, quiesce);
        Ok(Self(table))
    }
}

struct Loaded {
    table: &'static Table,
    state: State,
    card: Box<abi::Card>,
    own: Option<Address>,
    birth: OwnerProcess,
}

// SAFETY: the header requires that a module can move between threads.
unsafe impl Send for Loaded {}

/// Calls a function of the table on the module, if the table has it.
macro_rules! call {
    ($module:ident.$function:ident($($argument:expr),*)) => {
        // SAFETY: the state came from this table's `open`, and each pointer is valid for the call.
        $module.table.$function.map(|function| unsafe { function($module.state, $($argument),*) })
    };
}

fn field(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}

pub fn open(
    Functions(table): Functions,
    parameters: &[String],
    env: &Environment<'_>,
) -> Result<Vec<Box<dyn Module>>, Unavailable> {
    let values = parameters
        .iter()
        .map(|name| Ok(env.params.find(name)?.value.clone()))
        .collect::<Result<Vec<_>, Unavailable>>()?;
    let texts: Vec<_> = values
        .iter()
        .map(|value| {
            CString::new(value.as_ref().map(Value::to_string).unwrap_or_default()).unwrap_or_default()
        })
        .collect();
    let number = |value: &Option<Value>| match *value {
        Some(Value::Integer(number)) => number,
        Some(Value::Size(size)) => size.0 as i64,
        Some(Value::Duration(duration)) => duration.as_nanos().try_into().unwrap_or(i64::MAX),
        Some(Value::Boolean(flag)) => flag.into(),
        _ => 0,
    };
    let values: Vec<_> = values
        .iter()
        .zip(&texts)
        .map(|(value, text)| abi::Value { number: number(value), text: text.as_ptr() })
        .collect();

    let mut modules: Vec<Box<dyn Module>> = Vec::new();
    for index in 0..MOST_MODULES {
        // SAFETY: a card is plain numbers.
        let mut card = Box::new(abi::Card {
            size: size_of::<abi::Card>(),
            descriptor: -1,
            ..unsafe { std::mem::zeroed() }
        });
        // SAFETY: there is one value for each parameter, and the card is ours to lend.
        let state = table
            .open
            .map_or(std::ptr::null_mut(), |open| unsafe { open(values.as_ptr(), index, &raw mut *card) });
        if state.is_null() {
            return if index == 0 && card.reason[0] != 0 {
                Err(Unavailable::Unusable(field(&card.reason)))
            } else {
                Ok(modules)
            };
        }
        let module = Loaded { table, state, card, own: None, birth: OwnerProcess::here() };
        if module.card.frame_limit < Limits::LEAST_FRAME
            || module.card.contact_length > module.card.contact.len()
        {
            return Err(Unavailable::Unusable(
                "its card has a frame_limit under 256 or a contact_length over 256".into(),
            ));
        }
        modules.push(Box::new(module));
    }
    Ok(modules)
}

unsafe extern "C" fn frame(
    sink: &mut abi::Sink<'_>,
    peer: u32,
    header: &Header,
    payload: *const u8,
    length: usize,
) -> bool {
    // SAFETY: the library lends the payload for this call.
    sink.inner.frame(PeerId(peer), *header, unsafe { Payload::shared(payload, length) }) == Flow::Continue
}

unsafe extern "C" fn introduced(sink: &mut abi::Sink<'_>, address: *const u8, length: usize) -> u32 {
    // SAFETY: the library lends the address for this call.
    sink.inner
        .introduced(&unsafe { Payload::shared(address, length) }.to_vec())
        .map_or(u32::MAX, |peer| peer.0)
}

unsafe extern "C" fn down(sink: &mut abi::Sink<'_>, peer: u32, kind: u32, reason: *const c_char) {
    // SAFETY: the header makes this a C string.
    let reason = unsafe { weftline_opal::foreign::text(reason) };
    let fault = match kind {
        0 => Fault::Closed,
        1 => Fault::Peer(reason),
        _ => Fault::Rail(reason),
    };
    sink.inner.down(PeerId(peer), fault);
}

impl Module for Loaded {
    fn card(&self) -> Card {
        let theirs = &*self.card;
        let mut card = Card::new(
            &field(&theirs.rail),
            if theirs.reach == 0 { Reach::Host } else { Reach::Fabric(field(&theirs.fabric)) },
        );
        (card.latency_ns, card.overhead_ns, card.bandwidth_mbps) =
            (theirs.latency_ns, theirs.overhead_ns, theirs.bandwidth_mbps);
        (card.exclusivity, card.abilities) =
            (theirs.exclusivity, Abilities::from_bits_truncate(theirs.abilities));
        card.contact = theirs.contact[..theirs.contact_length].into();
        card
    }

    fn start(&mut self, own: &Address) -> Result<(), Fault> {
        let own = self.own.insert(own.clone()).as_bytes();
        call!(self.start(own.as_ptr(), own.len()));
        Ok(())
    }

    fn connect(&mut self, peer: PeerId, _: &Address, card: &Card) {
        call!(self.connect(peer.0, card.contact.as_ptr(), card.contact.len()));
    }

    fn limits(&self, _: PeerId) -> Limits {
        Limits::new(self.card.frame_limit, self.card.eager_limit)
    }

    fn send(&mut self, peer: PeerId, header: &Header, payload: &[u8]) -> Sent {
        if call!(self.send(peer.0, header, payload.as_ptr(), payload.len())) == Some(true) {
            Sent::Done
        } else {
            Sent::Retry
        }
    }

    fn poll(&mut self, inner: &mut dyn Sink) -> bool {
        let mut sink =
            abi::Sink { size: std::mem::offset_of!(abi::Sink<'_>, inner), frame, introduced, down, inner };
        call!(self.poll(&mut sink)) == Some(true)
    }

    fn flush(&mut self) -> bool {
        call!(self.flush()) != Some(false)
    }

    fn arm(&mut self) -> bool {
        call!(self.arm()) != Some(false)
    }

    fn disarm(&mut self) {
        call!(self.disarm());
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the header requires that it stays open until `close`.
        (self.card.descriptor >= 0).then(|| unsafe { BorrowedFd::borrow_raw(self.card.descriptor) })
    }

    fn quiesce(&mut self, peer: PeerId) {
        call!(self.quiesce(peer.0));
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        if !self.birth.is_inherited() {
            call!(self.close());
        }
    }
}
