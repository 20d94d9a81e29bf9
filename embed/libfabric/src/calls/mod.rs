//! libfabric's tables of calls. Each call trusts its arguments as far as libfabric's manual lets a provider.
#![allow(unsafe_op_in_unsafe_fn, reason = "every call here rests on that one promise of its caller")]

mod atomics;
mod domain;
mod endpoint;
mod events;
mod memory;
mod messages;
mod object;
mod provider;
mod queues;
mod vectors;
