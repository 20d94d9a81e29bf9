//! The budget for messages that arrive before their receives, lent to senders as credit.
//!
//! A sender pays for each eager message. The receiver tops it up before it has less than half of its window,
//! so a sender that is short of a smaller sum just waits. When the budget cannot, the receiver says so, and
//! the sender offers only envelopes until it hears more. Those need no credit, but they do use the budget.

use crate::wire::{Control, Violation};

/// What a waiting message takes beside its payload.
const OVERHEAD: usize = 128;
const WIDEST_WINDOW: i64 = 4 << 20;
/// The number of peers to plan for when the embedder doesn't say.
const USUAL_PEERS: u32 = 64;

#[inline(always)]
pub fn cost(length: usize) -> i64 {
    (length + OVERHEAD) as i64
}

/// What each peer may send before it has heard from us. Half of the budget is set aside for these.
pub fn first_credit(limit: u64, peers: Option<u32>) -> u32 {
    (limit / 2 / u64::from(peers.unwrap_or(USUAL_PEERS).max(1))).min(WIDEST_WINDOW as u64) as u32
}

/// The sender's record of one receiver.
#[derive(Default)]
pub struct Credit {
    balance: i64,
    /// The receiver grants more before the balance falls below this.
    refill_threshold: i64,
}

impl Credit {
    pub fn new(first: u32) -> Self {
        Self { balance: first.into(), refill_threshold: i64::from(first) / 2 }
    }

    #[inline(always)]
    pub fn covers(&self, cost: i64) -> bool {
        cost <= self.balance
    }

    /// Whether a grant that would cover it is sure to come.
    pub fn will_cover(&self, cost: i64) -> bool {
        cost <= self.refill_threshold
    }

    #[inline(always)]
    pub fn spend(&mut self, cost: i64) {
        self.balance -= cost;
    }

    pub fn refill(&mut self, amount: u64, refill_threshold: u32) -> Result<(), Violation> {
        self.balance = self.balance.checked_add_unsigned(amount).ok_or(Violation)?;
        self.refill_threshold = refill_threshold.into();
        Ok(())
    }
}

/// The receiver's record of one sender.
#[derive(Default)]
pub struct Account {
    /// The sender's credit, once every frame on its way has arrived.
    lent: i64,
    /// Below this, a grant is due.
    refill_threshold: i64,
    window: i64,
}

impl Account {
    /// Takes a message's cost. False if the sender had no such credit.
    #[inline(always)]
    pub fn charge(&mut self, cost: i64) -> bool {
        self.lent -= cost;
        self.lent >= 0
    }

    #[inline(always)]
    pub fn is_due(&self) -> bool {
        self.lent < self.refill_threshold
    }

    pub fn is_starved(&self) -> bool {
        self.refill_threshold == 0 && self.window > 0
    }
}

pub struct Budget {
    /// Neither lent nor filled. Envelopes, and peers beyond those planned for, can make it negative.
    free: i64,
    limit: i64,
    first: i64,
    /// The first credits that are set aside and not yet claimed.
    planned: u32,
}

impl Budget {
    pub fn new(limit: u64, peers: Option<u32>) -> Self {
        let (first, planned) = (i64::from(first_credit(limit, peers)), peers.unwrap_or(USUAL_PEERS));
        Self { free: limit as i64 - first * i64::from(planned), limit: limit as i64, first, planned }
    }

    pub fn open_account(&mut self) -> Account {
        match self.planned.checked_sub(1) {
            Some(fewer) => self.planned = fewer,
            None => self.free -= self.first,
        }
        Account { lent: self.first, refill_threshold: self.first / 2, window: self.first }
    }

    pub fn close_account(&mut self, account: &mut Account) {
        self.free += std::mem::take(account).lent.max(0);
    }

    /// A message no longer takes room, or never did.
    #[inline(always)]
    pub fn refund(&mut self, cost: i64) {
        self.free += cost;
    }

    /// An envelope waits without its payload. It is taken in whatever is left.
    pub fn charge_envelope(&mut self) {
        self.free -= cost(0);
    }

    /// Whether more waits than the limit allows. A limit of 0 is about payloads only.
    pub fn is_overdrawn(&self) -> bool {
        self.free < 0 && self.limit > 0
    }

    /// Whether a starved sender could be given enough to go on.
    pub fn can_revive(&self, account: &Account) -> bool {
        self.free >= self.first - account.lent
    }

    /// Tops up an account. A busy sender's window widens while the budget is ample, and narrows when it isn't.
    pub fn grant(&mut self, account: &mut Account) -> Control {
        let ample = self.free > self.limit / 4 && account.window * 16 <= self.limit;
        if ample {
            account.window = (account.window * 2).min(WIDEST_WINDOW);
        } else if self.free < account.window {
            account.window = self.first;
        }
        let amount = (account.window - account.lent).min(self.free).max(0);
        (self.free, account.lent) = (self.free - amount, account.lent + amount);
        account.refill_threshold = if account.lent >= account.window { account.window / 2 } else { 0 };
        Control::Credit { amount: amount as u64, refill_threshold: account.refill_threshold as u32 }
    }
}
