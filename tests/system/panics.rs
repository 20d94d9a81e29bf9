//! Components that panic.

use crate::lab::{ABORTED, as_program};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use weftline::{Config, Context, Rank, Tag};
use weftline_hook::{Component, Hook, Message, inventory};
use weftline_opal::{Job, Runtime, Service};

#[test]
fn a_panic_on_the_helper_thread_ends_the_process_with_its_message() {
    struct Broken(OwnedFd);
    impl AsFd for Broken {
        fn as_fd(&self) -> BorrowedFd<'_> {
            self.0.as_fd()
        }
    }
    impl Service for Broken {
        fn serve(&self) {
            panic!("the service is broken");
        }
    }
    as_program(|| {
        let runtime = Runtime::new(Job::default()).unwrap();
        let readable = rustix::event::eventfd(1, rustix::event::EventfdFlags::CLOEXEC).unwrap();
        let _watch = runtime.helper.watch(Arc::new(Broken(readable))).unwrap();
        std::thread::sleep(std::time::Duration::from_secs(30));
    });
    lab!().ranks("@RANK").exits(ABORTED).says("the service is broken");
}

struct PanicsAtSend;

impl Hook for PanicsAtSend {
    fn sent(&mut self, _: Message, _: usize) {
        panic!("the hook is broken");
    }
}

inventory::submit! { Component::new("broken", |_| Ok(()), |_| Ok(Box::new(PanicsAtSend))) }

#[test]
fn a_hook_that_panics_cannot_unwind_past_a_borrowed_buffer() {
    as_program(|| {
        let mut worker = Context::new(Config::new().set("hook", "broken")).unwrap().worker(Rank(0)).unwrap();
        let send_from_a_local = || worker.send(&vec![1_u8; 1 << 20], Rank(0), Tag(0));
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(send_from_a_local));
    });
    lab!().ranks("@RANK").exits(ABORTED).says("the hook is broken");
}
