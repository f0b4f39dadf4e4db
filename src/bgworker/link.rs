//! The link between backends and the bgworker.
//!
//! A backend that needs the store wakes the bgworker and waits for its answer.
//! When the bgworker cannot reach the store, it records an *outage* here. Waiting
//! backends then fail with that cause, and new callers fail at once, so that an
//! outage does not cost each of them the whole time limit.

use std::cell::UnsafeCell;
use std::time::{Duration, Instant};

use pgrx::{PGRXSharedMemory, PgAtomic, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

use crate::coordinator::failure::{Failure, Kind, Result};
use crate::generator::shared::Note;
use crate::pg::wait;
use crate::pg::wait::Event;
use crate::settings;

const WAIT_LIMIT: Duration = Duration::from_secs(5);

// SAFETY: no other structure in shared memory has this name.
static LINK: PgLwLock<Link> = unsafe { PgLwLock::new(c"snowflake_id link") };

// SAFETY: as above.
static NEWS: PgAtomic<News> = unsafe { PgAtomic::new(c"snowflake_id news") };

/// Wakes every backend that waits for the bgworker.
struct News(UnsafeCell<pg_sys::ConditionVariable>);

impl Default for News {
    fn default() -> Self {
        let news = Self(UnsafeCell::default());
        // SAFETY: a condition variable without waiters may be moved.
        unsafe { pg_sys::ConditionVariableInit(news.0.get()) };
        news
    }
}

// SAFETY: it has a lock of its own.
unsafe impl Sync for News {}

// SAFETY: it names its waiters by number.
unsafe impl PGRXSharedMemory for News {}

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
    pg_shmem_init!(NEWS);
}

pub fn is_configured() -> bool {
    settings::is_preloaded() && settings::COORDINATOR.get().is_some()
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
    tell_waiters();
}

/// Makes every backend in [`await_bgworker`] look again.
pub fn tell_waiters() {
    // SAFETY: it was initialized with the shared memory.
    unsafe { pg_sys::ConditionVariableBroadcast(NEWS.get().0.get()) };
}

/// Waits until `answer` has one, the store is out of reach or time is up. It looks
/// again after [`tell_waiters`], and whenever this backend's latch is set.
pub fn await_bgworker<T>(mut answer: impl FnMut() -> Option<Result<T>>) -> Result<T> {
    let deadline = Instant::now() + WAIT_LIMIT;
    let outcome = loop {
        // SAFETY: as above. After an error, the abort takes us off the list of waiters.
        unsafe { pg_sys::ConditionVariablePrepareToSleep(NEWS.get().0.get()) };
        if let Some(outcome) = answer().or_else(|| outage().map(Err)) {
            break outcome;
        }
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            let detail = format!("The background worker did not answer within {WAIT_LIMIT:?}.");
            break Err(Kind::Unreachable.because(detail));
        };
        wake_bgworker();
        wait::nap(left, Event::Coordinator);
    };
    // SAFETY: it may be called at any time.
    unsafe { pg_sys::ConditionVariableCancelSleep() };
    outcome
}
