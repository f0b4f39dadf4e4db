//! Runs the stores' asynchronous clients from synchronous code, under one time
//! limit that covers name lookup, TLS and a peer that has frozen.

use std::mem::MaybeUninit;
use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

use super::failure::{Failure, Kind, Result};

pub const TIME_LIMIT: Duration = Duration::from_secs(3);

/// How long a call may keep the host process from its signals.
const SLICE: Duration = Duration::from_millis(20);

pub struct Driver {
    runtime: Runtime,
    between_slices: fn(),
}

impl Driver {
    /// `between_slices` lets the host react to signals, by exiting if it must.
    pub fn new(between_slices: fn()) -> Result<Self> {
        // A thread of its own, so that connections close while the host sleeps.
        let build = || Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Ok(Self { runtime: without_signals(build).map_err(Failure::of_call)?, between_slices })
    }

    pub fn wait<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let mut call = pin!(call);
        let deadline = Instant::now() + TIME_LIMIT;
        while Instant::now() < deadline {
            let slice = async { tokio::time::timeout(SLICE, &mut call).await };
            match without_signals(|| self.runtime.block_on(slice)) {
                Ok(outcome) => return outcome,
                Err(_) => (self.between_slices)(),
            }
        }
        Err(Kind::Unreachable.because(format!("The store did not answer within {TIME_LIMIT:?}.")))
    }
}

/// Threads inherit the signal mask, and clients start them at any time. The
/// host's signal handlers must only ever run on its own thread.
fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written by one call before another reads it.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        result
    }
}
