//! The link between backends and the bgworker.
//!
//! A backend that needs the store wakes the bgworker and waits for its answer.
//! When the bgworker cannot reach the store, it records an *outage* here. Waiting
//! backends then fail with that cause, and new callers fail at once, so that an
//! outage does not cost each of them the whole time limit.

use std::time::{Duration, Instant};

use crate::coordinator::failure::{Failure, Kind, Result};
use crate::pg::shmem::latch::ConditionVariable;
use crate::pg::shmem::reserved::Note;
use crate::pg::{Event, Latch, LwLock, Reserved, process, shareable, wait};
use crate::settings;

const WAIT_LIMIT: Duration = Duration::from_secs(5);

const UNSET: &str = "snowflake_id.coordinator is not set.";
const WAIT: Event = Event(c"SnowflakeCoordinator");

static LINK: Reserved<LwLock<Link>> = Reserved::locked(c"snowflake_id link");

/// Wakes every backend that waits for the bgworker.
static NEWS: Reserved<ConditionVariable> =
    Reserved::new(c"snowflake_id news", |_| ConditionVariable::default());

// SAFETY: the only pointer leads into the main shared memory.
shareable!(unsafe Link);

#[derive(Default)]
struct Link {
    bgworker: Option<Latch>,
    outage: Option<SharedFailure>,
}

/// A [`Failure`] in shared memory, as any role may see it.
#[derive(Clone, Copy)]
pub struct SharedFailure(Kind, Note);

impl SharedFailure {
    pub fn new(failure: &Failure) -> Self {
        Self(failure.kind, Note::new(failure.public_detail()))
    }

    pub fn get(self) -> Failure {
        self.0.because(self.1.text())
    }
}

pub fn request_memory() {
    LINK.request();
    NEWS.request();
}

pub fn is_configured() -> bool {
    process::is_preloaded()
        && settings::require_defined().is_ok()
        && settings::COORDINATOR.get().is_some()
}

/// Must succeed before any of the bgworker's shared memory is touched.
pub fn require_configured() -> Result<()> {
    is_configured().then_some(()).ok_or_else(|| Kind::Misconfigured.because(UNSET))
}

pub fn announce_bgworker() {
    LINK.write(|link| link.bgworker = Some(Latch::mine()));
}

pub fn wake_bgworker() {
    if let Some(latch) = LINK.read(|link| link.bgworker) {
        latch.set();
    }
}

/// Why the store is known to be out of reach.
pub fn outage() -> Option<Failure> {
    LINK.read(|link| link.outage).map(SharedFailure::get)
}

pub fn set_outage(failure: Option<&Failure>) {
    LINK.write(|link| link.outage = failure.map(SharedFailure::new));
    tell_waiters();
}

/// Makes every backend in [`await_bgworker`] look again.
pub fn tell_waiters() {
    NEWS.broadcast();
}

/// Waits until `answer` has one, the store is out of reach or time is up. It looks
/// again after [`tell_waiters`], and whenever this backend's latch is set.
pub fn await_bgworker<T>(mut answer: impl FnMut() -> Option<Result<T>>) -> Result<T> {
    let deadline = Instant::now() + WAIT_LIMIT;
    NEWS.listen(|| {
        if let Some(outcome) = answer().or_else(|| outage().map(Err)) {
            return Some(outcome);
        }
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            let detail = format!("The background worker did not answer within {WAIT_LIMIT:?}.");
            return Some(Err(Kind::Unreachable.because(detail)));
        };
        wake_bgworker();
        wait::nap(left, WAIT);
        None
    })
}
