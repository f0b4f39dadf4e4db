//! Holds a swap back until no snapshot is older than the fill. Such a snapshot sees the rows as
//! they were without their shadows, so after the swap it would read the key as NULL.
//!
//! It waits in one transaction after another. With one snapshot of its own throughout, two swaps
//! would wait for each other.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::table::Table;
use crate::pg::sys::message::notice;
use crate::pg::sys::wait::{self, Event};
use crate::pg::xact::lock;
use crate::pg::{Oid, spi};
use crate::schema::exec::locks::PATIENCE;
use crate::schema::refusal::Refusal;

const PAUSE: Duration = Duration::from_millis(50);

/// The transactions with a snapshot that may not see the proofs as valid. VACUUM reads no values.
const OLDER: &str = "
    SELECT virtualxid, pid FROM pg_stat_activity JOIN pg_locks USING (pid)
    WHERE virtualxid = virtualtransaction AND datname = current_database() AND pid <> pg_backend_pid()
        AND age(backend_xmin) >= ANY (SELECT age(xmin) FROM pg_constraint WHERE oid = ANY ($1))
        AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum)";

struct Wait {
    proofs: Vec<Oid>,
    /// Those that were open when the wait began. A later one may have as old an xmin, but sees the fill.
    older: Vec<(String, i32)>,
    began: Instant,
    has_named_holder: bool,
}

thread_local! {
    /// It lasts from one transaction of a CALL to the next.
    static WAIT: RefCell<Option<Wait>> = const { RefCell::new(None) };
}

/// Call it once the table is filled, and then [`go_on`] until that returns false.
pub fn begin(table: &Table) {
    let proofs = table.proofs();
    let older = spi::select(OLDER, &[proofs.as_slice().into()]);
    WAIT.set(Some(Wait { proofs, older, began: Instant::now(), has_named_holder: false }));
}

/// Pauses if an older snapshot is left, and tells whether one was.
pub fn go_on(table: Oid) -> bool {
    let Some(mut wait) = WAIT.take() else { return false };
    let open = spi::select(OLDER, &[wait.proofs.as_slice().into()]);
    wait.older.retain(|transaction| open.contains(transaction));
    let holder = wait.older.first().map(|(_, pid)| *pid);
    if let Some(pid) = holder {
        if lock::timeout().is_some_and(|timeout| wait.began.elapsed() >= timeout) {
            Refusal::LockTimeout(table).raise();
        }
        if wait.began.elapsed() >= PATIENCE && !wait.has_named_holder {
            wait.has_named_holder = true;
            notice(format!(
                "still waiting for process {pid}, whose snapshot is older than the fill"
            ))
            .hint("Look it up in pg_stat_activity, and end it or wait for it.")
            .notify();
        }
        wait::nap(PAUSE, Event(c"SnowflakeLockPause"));
    }
    WAIT.set(Some(wait));
    holder.is_some()
}

/// Whether the wait was for this fill of the table, and has ended.
pub fn are_past(table: &Table) -> bool {
    let is_it = |wait: &Wait| wait.older.is_empty() && wait.proofs == table.proofs();
    WAIT.with_borrow(|wait| wait.as_ref().is_some_and(is_it))
}
