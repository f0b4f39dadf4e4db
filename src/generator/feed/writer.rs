//! Publishes a transaction's floor, and withdraws it when the transaction ends.

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::free_finished;
use crate::error::{Error, Result};
use crate::generator::shared;
use crate::id::feed::{Slot, Xid};
use crate::id::{Id, Permit, UnixMillis};
use crate::pg::hooks::callbacks::End;
use crate::pg::{callbacks, process, transaction};

static HAS_FLOOR: AtomicBool = AtomicBool::new(false);

thread_local! {
    static SLOT: Cell<Option<&'static Slot>> = const { Cell::new(None) };
    /// A transaction that has committed, and whose floor is still in the slot.
    static COMMITTED: Cell<Option<Xid>> = const { Cell::new(None) };
}

/// Whether this transaction may draw from the cursor without [`draw`].
#[inline(always)]
pub fn has_floor() -> bool {
    HAS_FLOOR.load(Relaxed)
}

/// Draws an ID, and publishes it if it is the transaction's first. A subtransaction's
/// abort leaves it published, since the transaction may still store that ID.
pub fn draw(permit: &mut Permit, now: UnixMillis) -> Result<Option<Id>> {
    if has_floor() {
        return Ok(permit.draw(shared::cursor(), now));
    }
    let id = SLOT.get().map_or_else(claim, Ok)?.draw_first(permit, shared::cursor(), now);
    HAS_FLOOR.store(id.is_some(), Relaxed);
    Ok(id)
}

#[cold]
fn claim() -> Result<&'static Slot> {
    static IS_WATCHED: Once = Once::new();
    IS_WATCHED.call_once(|| {
        callbacks::on_end(end_transaction);
        callbacks::on_locks_released(finish_commit);
        callbacks::on_exit(release_slot);
    });
    let (process, database) = (process::id() as u64, process::database().to_u32().into());
    let try_claim = || shared::get().feed.ring.claim(shared::slots(), process, database);
    // Others may take the slots that we free, so this goes on while it frees any.
    loop {
        if let Some(slot) = try_claim() {
            SLOT.set(Some(slot));
            return Ok(slot);
        }
        if !free_finished() {
            return try_claim().inspect(|slot| SLOT.set(Some(slot))).ok_or(Error::NoSlot);
        }
    }
}

fn end_transaction(end: End) {
    let (true, Some(slot)) = (has_floor(), SLOT.get()) else { return };
    HAS_FLOOR.store(false, Relaxed);
    match end {
        End::Prepare(xid) => {
            slot.prepare(Xid(xid));
            SLOT.set(None);
        }
        End::Commit(Some(xid)) => COMMITTED.set(Some(Xid(xid))),
        End::Commit(None) | End::Abort => slot.withdraw(),
    }
}

/// The floor stays in the slot until the commit has sent its invalidations; see [`super::plans`].
fn finish_commit() {
    if let (Some(xid), Some(slot)) = (COMMITTED.take(), SLOT.get()) {
        let (feed, next_xid) = (&shared::get().feed, Xid(transaction::next_xid()));
        feed.turn.write(|()| feed.ring.commit(slot, xid, next_xid));
    }
}

/// A transaction that is still open when the process exits can only abort.
fn release_slot() {
    if let Some(slot) = SLOT.take() {
        slot.release();
    }
}
