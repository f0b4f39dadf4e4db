//! Publishes a transaction's floor, and withdraws it when the transaction ends.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use pgrx::pg_guard;
use pgrx::pg_sys::{self, XactEvent};

use super::{is_unresolved, next_xid};
use crate::error::{Error, Result};
use crate::generator::{mark, shared as shmem};
use crate::id::Id;
use crate::id::feed::{Slot, Xid};
use crate::id::generator::Permit;
use crate::id::time::UnixMillis;

struct Session {
    has_floor: Cell<bool>,
    slot: Cell<Option<&'static Slot>>,
    has_callbacks: Cell<bool>,
}

// SAFETY: a backend runs SQL functions and transaction callbacks on one thread.
unsafe impl Sync for Session {}

static SESSION: Session =
    Session { has_floor: Cell::new(false), slot: Cell::new(None), has_callbacks: Cell::new(false) };

/// Whether this transaction may draw from the cursor without [`draw`].
#[inline(always)]
pub fn has_floor() -> bool {
    SESSION.has_floor.get()
}

/// Draws an ID, and publishes it if it is the transaction's first. A subtransaction's
/// abort leaves it published, since the transaction may still store that ID.
pub fn draw(permit: &mut Permit, now: UnixMillis) -> Result<Option<Id>> {
    if has_floor() {
        return Ok(permit.draw(shmem::cursor(), now));
    }
    let id = SESSION.slot.get().map_or_else(claim, Ok)?.draw_first(permit, shmem::cursor(), now);
    SESSION.has_floor.set(id.is_some());
    Ok(id)
}

#[cold]
fn claim() -> Result<&'static Slot> {
    let feed = &shmem::shared().feed;
    // SAFETY: the callbacks are static and need no argument. The process ID is set at start-up.
    let process = unsafe {
        if !SESSION.has_callbacks.replace(true) {
            pg_sys::RegisterXactCallback(Some(on_transaction_event), std::ptr::null_mut());
            pg_sys::before_shmem_exit(Some(on_exit), 0.into());
        }
        pg_sys::MyProcPid as u64
    };
    let try_claim = || feed.ring.claim(shmem::slots(), process, mark::database().to_u32().into());
    // Others may take the slots that we free, so this goes on while it frees any.
    loop {
        if let Some(slot) = try_claim() {
            SESSION.slot.set(Some(slot));
            return Ok(slot);
        }
        if !free_resolved() {
            return try_claim().inspect(|slot| SESSION.slot.set(Some(slot))).ok_or(Error::NoSlot);
        }
    }
}

/// Frees the slots of prepared transactions that have ended, and says whether there were
/// any. The connection that ended one may never have loaded this library.
fn free_resolved() -> bool {
    let feed = &shmem::shared().feed;
    let prepared_as = |slot: &Slot| slot.writer()?.prepared_as;
    let free = |slot: &&Slot| {
        let Some(xid) = prepared_as(slot).filter(|xid| !is_unresolved(*xid)) else { return false };
        let next_xid = next_xid();
        feed.turn.write(|()| {
            if prepared_as(slot) == Some(xid) {
                feed.ring.commit(slot, xid, next_xid);
                slot.release();
            }
        });
        true
    };
    shmem::slots().iter().filter(free).count() > 0
}

/// A commit is visible by the time of its event.
#[pg_guard]
unsafe extern "C-unwind" fn on_transaction_event(event: XactEvent::Type, _argument: *mut c_void) {
    use XactEvent::{XACT_EVENT_ABORT, XACT_EVENT_COMMIT, XACT_EVENT_PREPARE};

    let (XACT_EVENT_COMMIT | XACT_EVENT_ABORT | XACT_EVENT_PREPARE) = event else { return };
    let (true, Some(slot)) = (SESSION.has_floor.replace(false), SESSION.slot.get()) else { return };
    // SAFETY: it only reads a field, which is cleared after the callbacks.
    let xid = Xid(unsafe { pg_sys::GetTopFullTransactionIdIfAny() }.value);
    match event {
        XACT_EVENT_PREPARE => {
            slot.prepare(xid);
            SESSION.slot.set(None);
        }
        XACT_EVENT_COMMIT if xid.0 != 0 => {
            let (feed, next_xid) = (&shmem::shared().feed, next_xid());
            feed.turn.write(|()| feed.ring.commit(slot, xid, next_xid));
        }
        _ => slot.withdraw(),
    }
}

/// A transaction that is still open here can only abort.
unsafe extern "C-unwind" fn on_exit(_code: c_int, _: pg_sys::Datum) {
    if let Some(slot) = SESSION.slot.take() {
        slot.release();
    }
}
