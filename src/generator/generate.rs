//! Makes IDs: the hot path, and the slow path that issues its permits.

use std::cell::{Cell, RefCell};
use std::sync::Once;
use std::time::Duration;

use fastrand::Rng;

use super::feed::{self, writer};
use super::{binding, identity, mark, shared};
use crate::error::{Error, Result, require_writable};
use crate::id::generator::random_start;
use crate::id::{Id, Permit, Reach, Rules, UnixMillis};
use crate::pg::sys::local::Local;
use crate::pg::{Event, MainThread, callbacks, clock, discard, wait};

const THROTTLE: Event = Event(c"SnowflakeThrottle");

/// This connection's state.
struct Session {
    permit: RefCell<Option<Permit>>,
    /// Whether DDL has touched the mark's sequence since the permit was asked for.
    is_revoked: Cell<bool>,
    last_id: Cell<Option<Id>>,
}

static SESSION: Local<Session> = Local::new(Session {
    permit: RefCell::new(None),
    is_revoked: Cell::new(false),
    last_id: Cell::new(None),
});

/// Takes no lock and allocates nothing while the permit holds.
#[inline(always)]
pub fn next_id(thread: MainThread, function: &'static str) -> Result<Id> {
    require_writable(function)?;
    let session = SESSION.get(thread);
    let drawn = match session.permit.borrow_mut().as_mut() {
        Some(permit) if writer::has_floor() && !session.is_revoked.get() => {
            permit.draw(shared::cursor(), clock::now())
        }
        _ => None,
    };
    let id = match drawn {
        Some(id) => id,
        None => draw_first_or_renew(session)?,
    };
    session.last_id.set(Some(id));
    Ok(id)
}

pub fn last_id(thread: MainThread) -> Result<Id> {
    SESSION.get(thread).last_id.get().ok_or(Error::NoLastValue)
}

#[inline(never)]
fn draw_first_or_renew(session: &Session) -> Result<Id> {
    if let Some(permit) = session.permit.borrow_mut().as_mut()
        && !writer::has_floor()
        && !session.is_revoked.get()
        && let Some(id) = writer::draw(permit, clock::now())?
    {
        return Ok(id);
    }
    draw_with_new_permit(session)
}

#[cold]
fn draw_with_new_permit(session: &Session) -> Result<Id> {
    watch_session();
    session.permit.take();
    loop {
        wait::check_for_interrupts();
        session.is_revoked.set(false);
        let Some((mut permit, now)) = new_permit()? else { continue };
        // With the permit's own reading of the clock: after a flush slower than
        // the mark's margin, a new reading would be past the mark every time.
        if let Some(id) = writer::draw(&mut permit, now)? {
            session.permit.replace(Some(permit));
            return Ok(id);
        }
    }
}

/// DDL on the mark's sequence revokes the permit, and DISCARD forgets the last ID.
fn watch_session() {
    static IS_WATCHED: Once = Once::new();
    IS_WATCHED.call_once(|| {
        discard::on_discard(|| SESSION.get(MainThread::check()).last_id.set(None));
        callbacks::on_invalidation(|relation| {
            if mark::is_affected_by(relation) {
                SESSION.get(MainThread::check()).is_revoked.set(true);
            }
        });
    });
}

/// Reaches up to the mark, the throttle's limit or the end of the worker ID's
/// tenure, whichever is first. `None` if the server was bound meanwhile.
fn new_permit() -> Result<Option<(Permit, UnixMillis)>> {
    let binding = binding::get_or_catch_up()?;
    // Before a write of the mark gives this transaction an ID that would count as too old.
    feed::first_xid();
    let rules = binding::rules(&binding)?;
    let identity = identity::current(binding.identity, &rules.layout)?;
    // Seeded here, since a seed from the postmaster would be every backend's.
    let mut rng = Rng::with_seed(clock::both().wall_micros.cast_unsigned());

    let reservation = mark::with_open(|mark| {
        let now = shared::observe_clock();
        if !binding::complete(&binding, &rules, Some(identity), mark, now)? {
            return Ok(None);
        }
        let start = random_start(&rules.layout, now, &mut rng).map_err(Error::ClockOutOfYears)?;
        Ok(Some((rules.reserve(mark, shared::cursor(), now, start)?, now)))
    })?;
    let Some((reserved, now)) = reservation else { return Ok(None) };

    let until = identity::confine(&identity, reserved.min(await_throttle(&rules)));
    let reach = Reach { worker: identity.worker, ceiling: rules.layout.boundary(until) };
    shared::with_state(|state| {
        state.reach = state.reach.filter(|known| known.ceiling >= reach.ceiling).or(Some(reach));
    });
    Ok(Some((Permit::new(rules.layout, identity.worker, now, until, rng), now)))
}

/// Waits until the throttle's limit is above the cursor, and returns it.
fn await_throttle(rules: &Rules) -> UnixMillis {
    let mut has_waited = false;
    loop {
        let (cursor, limit) = shared::with_state(|state| {
            let cursor = rules.layout.time_of(shared::cursor().position());
            let limit = state.throttle.limit(rules, clock::both(), cursor);
            state.throttle_waits += i64::from(cursor >= limit && !has_waited);
            (cursor, limit)
        });
        if cursor < limit {
            return limit;
        }
        has_waited = true;
        wait::nap(Duration::from_millis(cursor.since(limit).cast_unsigned() + 1), THROTTLE);
    }
}
