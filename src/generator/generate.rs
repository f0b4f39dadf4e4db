//! Makes IDs: the hot path, and the slow path that issues its permits.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use fastrand::Rng;
use pgrx::pg_sys;

use super::feed::writer;
use super::mark::OpenMark;
use super::{binding as latch, mark, shared as shmem};
use crate::error::{Error, Result};
use crate::id::Id;
use crate::id::feed::Reach;
use crate::id::generator::{Permit, random_start};
use crate::id::mark::{Refusal, Rules};
use crate::id::time::UnixMillis;
use crate::pg::wait::Event;
use crate::pg::{clock, discard, transaction, wait};

/// This connection's state. A thread-local would cost a call for each ID.
struct Session {
    permit: RefCell<Option<Permit>>,
    last_id: Cell<Option<Id>>,
}

// SAFETY: a backend runs SQL functions and invalidation callbacks on one thread.
unsafe impl Sync for Session {}

static SESSION: Session = Session { permit: RefCell::new(None), last_id: Cell::new(None) };

/// Takes no lock and allocates nothing while the permit holds.
#[inline(always)]
pub fn next_id(function: &'static str) -> Result<Id> {
    transaction::require_writable(function)?;
    let drawn = match SESSION.permit.borrow_mut().as_mut() {
        Some(permit) if writer::has_floor() => permit.draw(shmem::cursor(), clock::now()),
        _ => None,
    };
    let id = match drawn {
        Some(id) => id,
        None => draw_first_or_renew()?,
    };
    SESSION.last_id.set(Some(id));
    Ok(id)
}

pub fn last_id() -> Result<Id> {
    SESSION.last_id.get().ok_or(Error::NoLastValue)
}

pub fn forget_last_id() {
    SESSION.last_id.set(None);
}

/// Drops the permit when DDL touches the sequence that backs it.
pub fn watch_relations() {
    unsafe extern "C-unwind" fn on_invalidation(_: pg_sys::Datum, relation: pg_sys::Oid) {
        // Nothing that holds this borrow calls PostgreSQL, so it cannot panic.
        if mark::is_affected_by(relation) {
            SESSION.permit.take();
        }
    }
    // SAFETY: the callback is static and needs no argument.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(on_invalidation), 0.into()) };
}

#[inline(never)]
fn draw_first_or_renew() -> Result<Id> {
    // Out of its cell meanwhile, where an invalidation callback may look.
    if let Some(mut permit) = SESSION.permit.take()
        && !writer::has_floor()
        && let Some(id) = writer::draw(&mut permit, clock::now())?
    {
        SESSION.permit.replace(Some(permit));
        return Ok(id);
    }
    draw_with_new_permit()
}

#[cold]
fn draw_with_new_permit() -> Result<Id> {
    discard::watch();
    loop {
        pgrx::check_for_interrupts!();
        let Some((mut permit, now)) = new_permit()? else { continue };
        // With the permit's own reading of the clock: after a flush slower than
        // the mark's margin, a new reading would be past the mark every time.
        if let Some(id) = writer::draw(&mut permit, now)? {
            SESSION.permit.replace(Some(permit));
            return Ok(id);
        }
    }
}

/// Reaches up to the mark, the throttle's limit or the end of the worker ID's
/// tenure, whichever is first. `None` if the settings were latched meanwhile.
fn new_permit() -> Result<Option<(Permit, UnixMillis)>> {
    let latch = latch::get_or_catch_up()?;
    // Before a write of the mark gives this transaction an ID that would count as too old.
    shmem::shared().feed.first_xid();
    let rules = latch.rules()?;
    let identity = latch.identity(&rules.layout)?;
    // Seeded here, since a seed from the postmaster would be every backend's.
    let mut rng = Rng::with_seed(clock::both().wall_micros.cast_unsigned());

    let mut mark = OpenMark::open()?;
    let now = shmem::observe_clock();
    if !latch.complete(&rules, Some(identity), &mark, now)? {
        return Ok(None);
    }
    let start = random_start(&rules.layout, now, &mut rng).map_err(Refusal::ClockOutOfYears)?;
    let reserved = rules.reserve(&mut mark, shmem::cursor(), now, start)?;
    drop(mark);

    let until = identity.confine(reserved.min(await_throttle(&rules)));
    let reach = Reach { worker: identity.worker, ceiling: rules.layout.boundary(until) };
    shmem::with_state(|state| {
        state.reach = state.reach.filter(|known| known.ceiling >= reach.ceiling).or(Some(reach));
    });
    Ok(Some((Permit::new(rules.layout, identity.worker, now, until, rng), now)))
}

/// Waits until the throttle's limit is above the cursor, and returns it.
fn await_throttle(rules: &Rules) -> UnixMillis {
    let mut has_waited = false;
    loop {
        let (cursor, limit) = shmem::with_state(|state| {
            let cursor = rules.layout.time_of(shmem::cursor().position());
            let limit = state.throttle.limit(rules, clock::both(), cursor);
            state.throttle_waits += i64::from(cursor >= limit && !has_waited);
            (cursor, limit)
        });
        if cursor < limit {
            return limit;
        }
        has_waited = true;
        wait::nap(Duration::from_millis(cursor.since(limit).cast_unsigned() + 1), Event::Throttle);
    }
}
