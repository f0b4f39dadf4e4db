//! The link between backends and the bgworker.
//!
//! A backend that needs the store wakes the bgworker and waits for its answer.
//! When the bgworker cannot reach the store, it records an *outage* here. Waiting
//! backends then fail with that cause, and new callers fail at once, so that an
//! outage does not cost each of them the whole time limit.

use std::time::{Duration, Instant};

use pgrx::{PGRXSharedMemory, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

use crate::coordinator::failure::{Failure, Kind, Result};
use crate::server::settings;
use crate::server::shmem::Note;
use crate::server::wait::{self, Event};

pub const WAIT_LIMIT: Duration = Duration::from_secs(5);

/// For news that sets no latch.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

// SAFETY: no other structure in shared memory has this name.
static LINK: PgLwLock<Link> = unsafe { PgLwLock::new(c"snowflake_id link") };

#[derive(Default)]
struct Link {
    bgworker: Option<Latch>,
    outage: Option<SharedFailure>,
}

/// A [`Failure`] in shared memory.
#[derive(Clone, Copy)]
pub struct SharedFailure(Kind, Note);

impl SharedFailure {
    pub fn new(failure: &Failure) -> Self {
        Self(failure.kind, Note::new(&failure.detail))
    }

    pub fn get(self) -> Failure {
        self.0.because(self.1.text())
    }
}

/// The latch in a process's `PGPROC`.
#[derive(Clone, Copy)]
pub struct Latch(*mut pg_sys::Latch);

impl Latch {
    pub fn mine() -> Self {
        // SAFETY: backends and bgworkers have a PGPROC.
        Self(unsafe { &raw mut (*pg_sys::MyProc).procLatch })
    }

    pub fn set(self) {
        // SAFETY: a PGPROC has the same address in every process and is never
        // freed. If it has a new owner, that one wakes for nothing.
        unsafe { pg_sys::SetLatch(self.0) }
    }
}

// SAFETY: the only pointer leads into shared memory.
unsafe impl PGRXSharedMemory for Link {}

pub fn request_memory() {
    pg_shmem_init!(LINK);
}

pub fn is_configured() -> bool {
    settings::COORDINATOR.get().is_some()
}

/// Must succeed before any of the bgworker's shared memory is touched.
pub fn require_configured() -> Result<()> {
    if is_configured() {
        Ok(())
    } else {
        Err(Kind::Misconfigured.because("snowflake_id.coordinator is not set."))
    }
}

pub fn announce_bgworker() {
    LINK.exclusive().bgworker = Some(Latch::mine());
}

pub fn wake_bgworker() {
    let bgworker = LINK.share().bgworker;
    if let Some(latch) = bgworker {
        latch.set();
    }
}

/// Why the store is known to be out of reach.
pub fn outage() -> Option<Failure> {
    LINK.share().outage.map(SharedFailure::get)
}

pub fn set_outage(failure: Option<&Failure>) {
    LINK.exclusive().outage = failure.map(SharedFailure::new);
}

/// Polls `answer` until it has one, the store is out of reach or time is up.
pub fn await_bgworker<T>(mut answer: impl FnMut() -> Option<Result<T>>) -> Result<T> {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        if let Some(outcome) = answer().or_else(|| outage().map(Err)) {
            return outcome;
        }
        if Instant::now() >= deadline {
            let detail = format!("The background worker did not answer within {WAIT_LIMIT:?}.");
            return Err(Kind::Unreachable.because(detail));
        }
        wake_bgworker();
        wait::nap(POLL_INTERVAL, Event::Coordinator);
    }
}
