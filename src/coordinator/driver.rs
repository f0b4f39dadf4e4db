//! Runs the stores' asynchronous clients from synchronous code, under one time
//! limit that covers name lookup, TLS and a peer that has frozen.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::pin::pin;
use std::time::{Duration, Instant};

use once_cell::unsync::OnceCell;
use tokio::runtime::{Builder, Runtime};

use super::failure::{Failure, Kind, Result};
use super::system::{is_ready, without_signals};

pub const TIME_LIMIT: Duration = Duration::from_secs(3);

/// How long a call may keep the owning process from its signals.
const SLICE: Duration = Duration::from_millis(20);

pub struct Driver {
    runtime: OnceCell<Runtime>,
    may_go_on: fn() -> bool,
    deadline: Cell<Option<Deadline>>,
}

#[derive(Clone, Copy)]
struct Deadline {
    at: Instant,
    limit: Duration,
}

/// A name lookup that has not ended would otherwise be waited for.
impl Drop for Driver {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Driver {
    /// `may_go_on` lets the owning process react to signals, and give up a call.
    pub fn new(may_go_on: fn() -> bool) -> Self {
        Self { runtime: OnceCell::new(), may_go_on, deadline: Cell::new(None) }
    }

    /// Gives all the waits in `work` together `limit`, or what is left of an outer one.
    pub fn within<T>(&self, limit: Duration, work: impl FnOnce() -> T) -> T {
        let (outer, inner) = (self.deadline.get(), Deadline { at: Instant::now() + limit, limit });
        self.deadline.set(outer.filter(|outer| outer.at < inner.at).or(Some(inner)));
        let result = work();
        self.deadline.set(outer);
        result
    }

    pub fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        // A thread of its own, so that connections close while the owner sleeps.
        let build = || Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = self.runtime.get_or_try_init(|| without_signals(build));
        let (runtime, mut call) = (runtime.map_err(Failure::of_call)?, pin!(call));
        self.in_slices(|| {
            let slice = async { tokio::time::timeout(SLICE, &mut call).await };
            without_signals(|| runtime.block_on(slice)).ok()
        })?
    }

    /// Waits until `socket` has one of the `events` of `poll(2)`, or has failed.
    pub fn await_socket(&self, socket: RawFd, events: libc::c_short) -> Result<()> {
        self.in_slices(|| is_ready(socket, events, SLICE).then_some(()))
    }

    fn in_slices<T>(&self, mut slice: impl FnMut() -> Option<T>) -> Result<T> {
        let deadline = self.deadline.get().expect("a call to a store has a time limit");
        while Instant::now() < deadline.at {
            if !(self.may_go_on)() {
                return Err(Kind::Unreachable.because("The call to the store was given up."));
            }
            if let Some(result) = slice() {
                return Ok(result);
            }
        }
        let limit = deadline.limit;
        Err(Kind::Unreachable.because(format!("The store did not answer within {limit:?}.")))
    }
}
