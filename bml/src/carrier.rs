//! What an endpoint sends through: one lossless module, or all the rails that can fail.

use crate::Handler;
use crate::directory::Numbers;
use crate::helper_polled::{HelperPolled, HelperSide};
use crate::network::Network;
use crate::peers::Dispatch;
use crate::rma::Rma;
use std::os::fd::BorrowedFd;
use weftline_btl::{Address, Card, Module, PeerId, Reach};

pub enum Carrier {
    /// It is passed straight through, under no lock.
    Lossless {
        // Dropped first: it may be using the memory of operations.
        module: Box<dyn Module>,
        rma: Box<Rma>,
        /// Set for a module that only this worker can call, until it does.
        is_unused: bool,
    },
    HelperPolled(Box<HelperPolled>),
    Network(Box<Network>),
}

impl Carrier {
    pub fn lossless(module: Box<dyn Module>, reach: &Reach) -> Self {
        Self::Lossless { module, rma: Box::default(), is_unused: *reach == Reach::Worker }
    }

    /// Hands a lossless module to the post that was made for it.
    pub fn helper_polled(self, post: HelperSide, numbers: Numbers) -> Self {
        match self {
            Self::Lossless { module, rma, .. } => {
                Self::HelperPolled(Box::new(HelperPolled::new(post, module, rma, numbers)))
            }
            other => other,
        }
    }

    pub fn connect(&mut self, peer: PeerId, address: &Address, card: &Card) {
        if let Self::Lossless { is_unused, .. } = self {
            *is_unused = false;
        }
        self.with(|module, _| module.connect(peer, address, card));
    }

    /// Lends a module that loses nothing, and the one-sided operations over it.
    #[inline(always)]
    pub fn with<T>(&mut self, action: impl FnOnce(&mut dyn Module, &mut Rma) -> T) -> T {
        match self {
            Self::Lossless { module, rma, .. } => action(&mut **module, rma),
            Self::HelperPolled(helper_polled) => helper_polled.with(action),
            Self::Network(network) => network.with(action),
        }
    }

    #[inline(always)]
    pub fn poll<H: Handler>(&mut self, dispatch: Dispatch<'_, H>) -> bool {
        match self {
            Self::Lossless { is_unused: true, .. } => false,
            Self::Lossless { module, rma, .. } => dispatch.poll(&mut **module, rma),
            Self::HelperPolled(helper_polled) => helper_polled.poll(dispatch),
            Self::Network(network) => network.poll(dispatch),
        }
    }

    /// The helper thread may use the other sorts at any time.
    pub fn watch(&mut self, words: &mut weftline_btl::Watched) -> bool {
        match self {
            Self::Lossless { is_unused: true, .. } => true,
            Self::Lossless { module, rma, .. } => !rma.has_work() && module.watch(words),
            Self::HelperPolled(_) | Self::Network(_) => false,
        }
    }

    pub fn arm(&mut self) -> bool {
        match self {
            Self::Lossless { module, rma, .. } => module.arm() && !rma.has_completions(),
            Self::HelperPolled(helper_polled) => helper_polled.arm(),
            Self::Network(network) => network.arm(),
        }
    }

    pub fn disarm(&mut self) {
        match self {
            Self::Lossless { module, .. } => module.disarm(),
            Self::HelperPolled(helper_polled) => helper_polled.disarm(),
            Self::Network(network) => network.disarm(),
        }
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        match self {
            Self::Lossless { module, .. } => module.descriptor(),
            Self::HelperPolled(helper_polled) => helper_polled.descriptor(),
            Self::Network(network) => network.descriptor(),
        }
    }
}
