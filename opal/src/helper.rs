//! The thread that does what cannot wait for the caller's next call.

use crate::Ready;
use crate::fork::{OwnerProcess, Private};
use dashmap::DashMap;
use rustix::event::{EventfdFlags, epoll, eventfd};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

const STOP: u64 = 0;

/// Work for the helper thread, due whenever the descriptor is readable.
pub trait Service: AsFd + Send + Sync {
    /// Does what is due, without blocking. It must not call the embedder.
    fn serve(&self);
}

struct Shared {
    epoll: Private<OwnedFd>,
    stop: Private<OwnedFd>,
    services: DashMap<u64, Arc<dyn Service>>,
    last_key: AtomicU64,
    birth: OwnerProcess,
}

/// One sleeping thread, started by the first [`Helper::watch`].
pub struct Helper {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

/// Keeps a service running. Once it is dropped, the helper is out of the service and has let go of it.
pub struct Watch {
    shared: Arc<Shared>,
    key: u64,
}

impl Helper {
    pub(crate) fn new() -> io::Result<Self> {
        let epoll = Private::new(epoll::create(epoll::CreateFlags::CLOEXEC)?);
        let stop = Private::new(eventfd(0, EventfdFlags::CLOEXEC)?);
        epoll::add(&epoll, &stop, epoll::EventData::new_u64(STOP), epoll::EventFlags::IN)?;
        let shared = Shared {
            epoll,
            stop,
            services: DashMap::new(),
            last_key: AtomicU64::new(STOP),
            birth: OwnerProcess::here(),
        };
        Ok(Self { shared: Arc::new(shared), thread: Mutex::new(None) })
    }

    /// Calls `service` whenever its descriptor is readable.
    pub fn watch(&self, service: Arc<dyn Service>) -> io::Result<Watch> {
        let mut thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        if thread.is_none() {
            let shared = self.shared.clone();
            *thread = Some(crate::process::spawn("weftline", move || shared.run())?);
        }
        let watch =
            Watch { shared: self.shared.clone(), key: self.shared.last_key.fetch_add(1, Relaxed) + 1 };
        self.shared.services.insert(watch.key, service.clone());
        epoll::add(
            &self.shared.epoll,
            service.as_fd(),
            epoll::EventData::new_u64(watch.key),
            epoll::EventFlags::IN,
        )?;
        Ok(watch)
    }
}

impl Shared {
    fn run(&self) {
        while let Ok(ready) = Ready::wait(&self.epoll) {
            for token in ready {
                match token {
                    STOP => return,
                    // The map's guard is held during the call, which is what `Watch` waits for.
                    key => self.services.get(&key).iter().for_each(|service| service.serve()),
                }
            }
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // After a fork, the map may be locked by a thread that the child doesn't have.
        if !self.shared.birth.is_inherited()
            && let Some((_, service)) = self.shared.services.remove(&self.key)
        {
            let _ = epoll::delete(&self.shared.epoll, service.as_fd());
        }
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let thread = self.thread.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        if self.shared.birth.is_inherited() {
            std::mem::forget(thread);
        } else if let (Some(thread), Ok(_)) =
            (thread, rustix::io::write(&self.shared.stop, &1u64.to_ne_bytes()))
        {
            let _ = thread.join();
        }
    }
}
