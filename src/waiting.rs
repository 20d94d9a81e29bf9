//! A worker's blocking waits.

use crate::Worker;
use crate::idle::{Idle, Nap, Rest};
use std::time::Duration;
use weftline_btl::Bytes;
use weftline_opal::process::abort_on_panic;
use weftline_pml::{Engine, Handle, Hoarder, Outcome};

/// A wait that lasts this long while the budget is spent is taken for a stall.
const STALL: Duration = Duration::from_secs(5);

impl Worker {
    #[inline(always)]
    pub(crate) fn wait_for_request(&mut self, handle: Handle) -> Outcome {
        self.wait_until(|engine| engine.take(handle))
    }

    /// Makes progress until `ready` gives a value. Safe code must not get at the engine:
    ///
    /// ```compile_fail,E0133
    /// weftline::World::init().unwrap().block_on(|_| Some(()));
    /// ```
    ///
    /// # Safety
    /// As for [`Worker::engine`].
    #[inline(always)]
    #[doc(hidden)]
    pub unsafe fn block_on<T>(&mut self, ready: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.wait_until(ready)
    }

    #[inline(always)]
    pub(crate) fn wait_until<T>(&mut self, mut ready: impl FnMut(&mut Engine) -> Option<T>) -> T {
        self.adopt_orphans();
        let mut idle = Idle::default();
        abort_on_panic(|| {
            loop {
                if let Some(value) = ready(&mut self.engine) {
                    return value;
                }
                if self.engine.progress() {
                    idle = Idle::default();
                } else if let Rest::Sleep(longest) = idle.rest() {
                    self.nap(&idle, longest);
                }
            }
        })
    }

    fn nap(&mut self, idle: &Idle, longest: Duration) {
        let nap = self.begin_nap(idle, longest);
        // SAFETY: the engine is ours, and alive.
        unsafe { nap.sleep() };
        nap.end(&mut self.engine);
    }

    #[doc(hidden)]
    #[cold]
    pub fn begin_nap(&mut self, idle: &Idle, longest: Duration) -> Nap {
        if (STALL..STALL + 2 * longest).contains(&idle.duration()) {
            self.warn_of_spent_budget();
        }
        Nap::begin(&mut self.engine, longest)
    }

    fn warn_of_spent_budget(&self) {
        let Some(Hoarder { peer, messages, bytes }) = self.engine.hoarder() else { return };
        let ((sender, host), held) = (self.name(peer), Bytes(bytes.next_multiple_of(1024)));
        self.context().diagnostics().warn(format_args!(
            "rank {} has waited {STALL:?} with pml_unexpected_limit used up, so senders are held back. \
             Rank {sender} on {host} has sent {messages} messages that nothing has received, and they take {held}; \
             receive them sooner, or raise the limit",
            self.rank()
        ));
    }
}
