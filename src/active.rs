//! Sending active messages, and running their handlers.

use crate::handlers::{ActiveMessage, Arrival, tag_of};
use crate::worker::INTERNAL;
use crate::{Rank, Result, Worker};
use weftline_pml::{Buffer, Envelope, Mode};

impl Worker {
    /// Has `handler` run for each active message with this `id`, in place of any before it.
    ///
    /// ```
    /// use std::sync::mpsc::channel;
    ///
    /// let mut world = weftline::World::init()?;
    /// let (sender, lengths) = channel();
    /// world.set_handler(7, move |message| sender.send(message.bytes().len()).unwrap());
    /// let me = world.rank();
    /// world.send_active(b"hello", me, 7)?;
    /// while lengths.try_recv() != Ok(5) {
    ///     world.progress();
    /// }
    /// # Ok::<(), weftline::Error>(())
    /// ```
    ///
    /// Handlers run on the caller's thread, within [`Worker::progress`] and any call that waits. The messages of one
    /// sender with one id come in order, and wait if they have no handler yet. A handler that panics ends the process.
    pub fn set_handler(&mut self, id: u8, handler: impl FnMut(ActiveMessage<'_>) + Send + 'static) {
        self.handlers.all.retain(|(taken, _)| *taken != id);
        self.handlers.all.push((id, Box::new(handler)));
    }

    /// Sends `data` to the handler that has this `id` at a rank. It does not wait, and copies what cannot leave at once.
    pub fn send_active(&mut self, data: &[u8], to: Rank, id: u8) -> Result<()> {
        let (peer, envelope) =
            (self.peer(to)?, Envelope { context: INTERNAL, tag: tag_of(id), rank: self.rank().0 });
        // SAFETY: a buffered send ends within the call.
        let buffer = unsafe { Buffer::contiguous(data.as_ptr(), data.len()) };
        let started = self.drive(|engine| engine.send(peer, envelope, buffer, Mode::Buffered, None));
        self.finish(started).map(drop)
    }

    /// Runs the handler of the next message that is due, and says whether there was one.
    #[inline(never)]
    pub(crate) fn run_handler(&mut self) -> bool {
        let Some(Arrival { id, outcome, bytes }) = self.handlers.next_arrival(&mut self.engine, INTERNAL)
        else {
            return false;
        };
        let source = match self.status(outcome) {
            Ok(status) => status.source,
            Err(error) => {
                self.context()
                    .diagnostics()
                    .warn(format_args!("an active message did not arrive whole: {error}"));
                return true;
            }
        };
        let mut all = std::mem::take(&mut self.handlers.all);
        if let Some((_, handler)) = all.iter_mut().find(|(taken, _)| *taken == id) {
            handler(ActiveMessage::new(source, &bytes, &mut |to, id, data| self.send_active(data, to, id)));
        }
        self.handlers.all = all;
        true
    }
}
