//! This server's lease: the bgworker keeps it, and backends' permits stay inside it.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::holder;
use super::link::{self, SharedFailure};
use crate::coordinator::failure::{self, Failure};
use crate::coordinator::lease::{Claimant, Lease, Tenure, Terms};
use crate::coordinator::store::Store;
use crate::error::{Error, Result};
use crate::id::{Cursor, Fingerprint, Layout, UnixMillis, WorkerId};
use crate::pg::{LwLock, Reserved, clock, shareable, transaction};
use crate::settings::{self, LEASE_RANGE, Strategy};

static STATE: Reserved<LwLock<State>> = Reserved::locked(c"snowflake_id lease");

/// Outlives a restart of the bgworker, but not a crash.
#[derive(Default)]
struct State {
    tenure: Tenure,
    failure: Option<SharedFailure>,
}

// SAFETY: it holds only numbers, and text in an array.
shareable!(unsafe State);

pub(super) fn request_memory() {
    STATE.request();
}

fn lease() -> Option<Lease> {
    STATE.read(|state| state.tenure.lease)
}

fn set_failure(failure: Option<&Failure>) {
    STATE.write(|state| state.failure = failure.map(SharedFailure::new));
}

/// The leased worker ID, once the lease covers the next ID.
pub fn await_valid(layout: &Layout, cursor: &Cursor) -> Result<WorkerId> {
    settings::require_preloaded()?;
    range(layout)?;
    link::require_configured().map_err(|failure| Error::NoLease(failure.detail))?;
    if transaction::in_recovery() {
        return Err(Error::Standby);
    }
    let covered = || {
        let latest = latest(layout, cursor);
        let (lease, failure) = STATE.read(|state| (state.tenure.lease, state.failure));
        // The bgworker's sleep takes no account of a clock or a cursor that has leapt.
        if lease.is_some_and(|lease| latest >= lease.due_at(duration_millis())) {
            link::wake_bgworker();
        }
        match lease {
            Some(lease) if latest < lease.horizon => Some(Ok(lease.worker)),
            _ => failure.map(|failure| Err(failure.get())),
        }
    };
    link::await_bgworker(covered).map_err(|failure| Error::NoLease(failure.detail))
}

/// See [`Tenure::grant`].
pub fn grant(worker: WorkerId, until: UnixMillis) -> UnixMillis {
    STATE.write(|state| state.tenure.grant(worker, until))
}

pub fn horizon() -> Option<UnixMillis> {
    link::require_configured().ok()?;
    lease().map(|lease| lease.horizon)
}

pub(super) fn last_failure() -> Option<Failure> {
    STATE.read(|state| state.failure).map(SharedFailure::get)
}

/// The bgworker's side.
pub(super) struct Keeper {
    layout: Layout,
    cursor: &'static Cursor,
    claimant: Claimant,
    /// Those whose entries the log has called unusable.
    reported: HashSet<u32>,
}

impl Keeper {
    /// `None` unless the strategy is `lease`. Backends report a bad setting.
    pub fn new(cursor: &'static Cursor) -> Option<Self> {
        settings::strategy().ok().filter(|strategy| *strategy == Strategy::Lease)?;
        let layout = settings::layout().ok()?.0;
        let range = range(&layout).ok()?;
        let claimant = Claimant { token: holder::token(), range, former: holder::last_worker() };
        Some(Self { layout, cursor, claimant, reported: HashSet::new() })
    }

    /// Zero if there is no lease.
    pub fn time_until_due(&self) -> Duration {
        let due_at = lease().map(|lease| lease.due_at(duration_millis()));
        let millis = due_at.map_or(0, |due_at| due_at.since(latest(&self.layout, self.cursor)));
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    /// Renews or replaces the lease if it is time to.
    pub fn tend(&mut self, store: &mut impl Store) -> failure::Result<()> {
        if !self.time_until_due().is_zero() {
            set_failure(None);
            return Ok(());
        }
        let report = |worker: WorkerId, failure: &Failure| {
            if self.reported.insert(worker.0) {
                let (worker, why) = (worker.0, &failure.detail);
                pgrx::warning!("snowflake_id: passing over worker ID {worker}: {why}");
            }
        };
        let held = lease();
        let (now, next) = (clock::now(), latest(&self.layout, self.cursor));
        let latest_start =
            settings::rules((self.layout, Fingerprint::of(&self.layout))).latest_tolerated(now);
        let terms = Terms { now, next, duration_millis: duration_millis(), latest_start };
        let secured = self.claimant.secure(store, held, terms, report);
        // An outage is published, and withdrawn, for all callers together.
        set_failure(secured.as_ref().err().filter(|failure| !failure.is_outage()));
        let outcome = secured.map(|lease| self.publish(lease));
        link::tell_waiters();
        outcome
    }

    /// For a server that is shutting down. Its connections may still be running, so the
    /// lease ends here first: no permit can follow the end of the tenure.
    pub fn give_back(&self, store: &mut impl Store) -> failure::Result<()> {
        let Some((lease, granted_until)) = STATE.write(|state| state.tenure.end()) else {
            return Ok(());
        };
        self.claimant.give_back(store, lease, granted_until)?;
        pgrx::log!("snowflake_id: gave back worker ID {}", lease.worker.0);
        Ok(())
    }

    fn publish(&self, lease: Lease) {
        let raise = |start: &UnixMillis| self.cursor.raise(self.layout.boundary(*start));
        if STATE.write(|state| state.tenure.adopt(lease).inspect(raise)).is_some() {
            holder::note_worker(lease.worker);
            pgrx::log!("snowflake_id: leased worker ID {}", lease.worker.0);
        }
    }
}

fn duration_millis() -> i64 {
    i64::from(settings::LEASE_DURATION_SECONDS.get()) * 1000
}

/// The time of the next ID.
fn latest(layout: &Layout, cursor: &Cursor) -> UnixMillis {
    clock::now().max(layout.time_of(cursor.position()))
}

fn range(layout: &Layout) -> Result<RangeInclusive<u32>> {
    let Some((first, last)) = LEASE_RANGE.parse(settings::parse_range)? else {
        return Ok(0..=layout.max_worker().0);
    };
    let check = |number| layout.worker(number).map_err(|why| LEASE_RANGE.invalid(why.to_string()));
    Ok(check(first)?.0..=check(last)?.0)
}
