//! This server's lease: the bgworker keeps it, and backends' permits stay inside it.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use pgrx::{PGRXSharedMemory, PgLwLock, pg_guard, pg_shmem_init, pg_sys};

use super::link::SharedFailure;
use super::{holder, link};
use crate::coordinator::failure;
use crate::coordinator::failure::Failure;
use crate::coordinator::lease::{Claimant, Lease};
use crate::coordinator::store::Store;
use crate::error::{Error, Result};
use crate::generator::shared as shmem;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;
use crate::pg::{clock, transaction};
use crate::settings;
use crate::settings::LEASE_RANGE;

// SAFETY: no other structure in shared memory has this name.
static STATE: PgLwLock<State> = unsafe { PgLwLock::new(c"snowflake_id lease") };

/// Outlives a restart of the bgworker, but not a crash.
#[derive(Default)]
struct State {
    lease: Option<Lease>,
    /// No permit under this or an earlier lease reaches further.
    granted_until: UnixMillis,
    failure: Option<SharedFailure>,
}

// SAFETY: no field holds a pointer.
unsafe impl PGRXSharedMemory for State {}

pub(super) fn request_memory() {
    pg_shmem_init!(STATE);
}

/// The leased worker ID, once the lease covers the next ID.
pub fn await_valid(layout: &Layout) -> Result<WorkerId> {
    settings::require_preloaded()?;
    range(layout)?;
    if transaction::in_recovery() {
        return Err(Error::Standby);
    }
    let covered = || {
        let latest = latest(layout);
        let State { lease, failure, .. } = *STATE.share();
        // The bgworker's sleep takes no account of a clock or a cursor that has leapt.
        if lease.is_some_and(|lease| latest >= lease.due_at(duration_millis())) {
            link::wake_bgworker();
        }
        match lease {
            Some(lease) if latest < lease.horizon => Some(Ok(lease.worker)),
            _ => failure.map(|failure| Err(failure.get())),
        }
    };
    let worker = link::require_configured().and_then(|()| link::await_bgworker(covered));
    worker.map_err(|failure| Error::NoLease(failure.detail))
}

/// Cuts a permit down to the lease: to nothing, if `worker` has been replaced.
pub fn grant(worker: WorkerId, until: UnixMillis) -> UnixMillis {
    let mut state = STATE.exclusive();
    let lease = state.lease.filter(|lease| lease.worker == worker);
    let until = lease.map(|lease| lease.horizon.min(until)).unwrap_or_default();
    state.granted_until = state.granted_until.max(until);
    until
}

pub fn horizon() -> Option<UnixMillis> {
    link::require_configured().ok()?;
    STATE.share().lease.map(|lease| lease.horizon)
}

pub(super) fn last_failure() -> Option<Failure> {
    STATE.share().failure.map(SharedFailure::get)
}

/// The bgworker's side.
pub(super) struct Keeper {
    layout: Layout,
    claimant: Claimant,
    /// Those whose entries the log has called unusable.
    reported: HashSet<u32>,
}

impl Keeper {
    /// `None` unless the strategy is `lease`. Backends report a bad setting.
    pub fn new() -> Option<Self> {
        settings::STRATEGY.get().filter(|name| name.eq_ignore_ascii_case("lease"))?;
        let layout = settings::layout().ok()?.0;
        let range = range(&layout).ok()?;
        let claimant = Claimant { token: holder::token(), range, former: holder::last_worker() };
        Some(Self { layout, claimant, reported: HashSet::new() })
    }

    /// Zero if there is no lease.
    pub fn time_until_due(&self) -> Duration {
        let due_at = STATE.share().lease.map(|lease| lease.due_at(duration_millis()));
        let millis = due_at.map_or(0, |due_at| due_at.since(latest(&self.layout)));
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    /// Renews or replaces the lease if it is time to.
    pub fn tend(&mut self, store: &mut impl Store) -> failure::Result<()> {
        if !self.time_until_due().is_zero() {
            STATE.exclusive().failure = None;
            return Ok(());
        }
        let report = |worker: WorkerId, failure: &Failure| {
            if self.reported.insert(worker.0) {
                let (worker, why) = (worker.0, &failure.detail);
                pgrx::warning!("snowflake_id: passing over worker ID {worker}: {why}");
            }
        };
        let held = STATE.share().lease;
        let horizon = latest(&self.layout).plus(duration_millis());
        let secured = self.claimant.secure(store, held, clock::now(), horizon, report);
        // An outage is published, and withdrawn, for all callers together.
        let refusal = secured.as_ref().err().filter(|failure| !failure.is_outage());
        STATE.exclusive().failure = refusal.map(SharedFailure::new);
        let outcome = secured.map(|lease| self.publish(lease, held));
        link::tell_waiters();
        outcome
    }

    /// For a server that is shutting down. Its connections may still be running, so the
    /// lease ends here first: no permit can follow the reading of `granted_until`.
    pub fn give_back(&self, store: &mut impl Store) -> failure::Result<()> {
        let mut state = STATE.exclusive();
        let (lease, granted_until) = (state.lease.take(), state.granted_until);
        drop(state);
        let Some(lease) = lease else { return Ok(()) };
        self.claimant.give_back(store, lease, granted_until)?;
        pgrx::log!("snowflake_id: gave back worker ID {}", lease.worker.0);
        Ok(())
    }

    fn publish(&self, lease: Lease, held: Option<Lease>) {
        let is_new =
            held.is_none_or(|held| (held.worker, held.floor) != (lease.worker, lease.floor));
        let mut state = STATE.exclusive();
        if is_new {
            // Above the last holder's IDs, for uniqueness. Above our own permits
            // too, which ends them: two worker IDs in one tick would break the order.
            shmem::cursor().raise(self.layout.boundary(lease.floor.max(state.granted_until)));
        }
        state.lease = Some(lease);
        drop(state);
        if is_new {
            holder::note_worker(lease.worker);
            pgrx::log!("snowflake_id: leased worker ID {}", lease.worker.0);
        }
    }
}

fn duration_millis() -> i64 {
    i64::from(settings::LEASE_DURATION_SECONDS.get()) * 1000
}

/// The time of the next ID.
fn latest(layout: &Layout) -> UnixMillis {
    clock::now().max(layout.time_of(shmem::cursor().position()))
}

fn range(layout: &Layout) -> Result<RangeInclusive<u32>> {
    let Some((first, last)) = LEASE_RANGE.parse(settings::parse_range)? else {
        return Ok(0..=layout.max_worker().0);
    };
    let check = |number| layout.worker(number).map_err(|why| LEASE_RANGE.invalid(why.to_string()));
    Ok(check(first)?.0..=check(last)?.0)
}
