//! This server's lease: the bgworker keeps it, and backends' permits stay inside it.

use std::ops::RangeInclusive;

use pgrx::{PGRXSharedMemory, PgLwLock, pg_guard, pg_shmem_init, pg_sys};
use uuid::Uuid;

use super::link::{self, SharedFailure};
use crate::coordinator::failure::{self, Failure};
use crate::coordinator::lease::{Claimant, Lease, Token};
use crate::coordinator::store::Store;
use crate::id::WorkerId;
use crate::id::layout::Layout;
use crate::id::time::UnixMillis;
use crate::server::error::{Error, Result};
use crate::server::settings::{self, LEASE_RANGE};
use crate::server::{clock, shmem, transaction};

// SAFETY: no other structure in shared memory has this name.
static STATE: PgLwLock<State> = unsafe { PgLwLock::new(c"snowflake_id lease") };

/// Outlives a restart of the bgworker, but not one of the server.
#[derive(Default)]
struct State {
    token: Option<Token>,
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
    range(layout)?;
    if transaction::in_recovery() {
        return Err(Error::Standby);
    }
    let covered = || {
        let (latest, state) = (latest(layout), STATE.share());
        match state.lease {
            Some(lease) if latest < lease.horizon => Some(Ok(lease.worker)),
            _ => state.failure.map(|failure| Err(failure.get())),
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
}

impl Keeper {
    /// `None` unless the strategy is `lease`. Backends report a bad setting.
    pub fn new() -> Option<Self> {
        settings::STRATEGY.get().filter(|name| name.eq_ignore_ascii_case("lease"))?;
        let layout = settings::rules().ok()?.layout;
        let range = range(&layout).ok()?;
        let fresh = Token(Uuid::new_v4().as_u128());
        let token = *STATE.exclusive().token.get_or_insert(fresh);
        Some(Self { layout, claimant: Claimant { token, range } })
    }

    /// Renews or replaces the lease if it is time to.
    pub fn tend(&self, store: &mut impl Store) -> failure::Result<()> {
        let duration = i64::from(settings::LEASE_DURATION_SECONDS.get()) * 1000;
        let (held, latest) = (STATE.share().lease, latest(&self.layout));
        if held.is_some_and(|lease| !lease.is_due(latest, duration)) {
            STATE.exclusive().failure = None;
            return Ok(());
        }
        let secured = self.claimant.secure(store, held, clock::now(), latest.plus(duration));
        // An outage is published, and withdrawn, for all callers together.
        let refusal = secured.as_ref().err().filter(|failure| !failure.is_outage());
        STATE.exclusive().failure = refusal.map(SharedFailure::new);
        self.publish(secured?, held);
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
            pgrx::log!("snowflake_id: leased worker ID {}", lease.worker.0);
        }
    }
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
