//! Components that panic.

use crate::lab::as_program;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use weftline_opal::{Job, Runtime, Service};

/// The status of a process that has aborted.
const ABORTED: i32 = 134;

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
