//! Notices that a statement's plan may lack a partition whose rows its snapshot sees.
//!
//! Attaching a partition or a child blocks no reader, and a statement takes its snapshot after it
//! is planned. So a poll can race with it:
//!
//! 1. The poll is planned, or its prepared plan is found valid.
//! 2. A partition is attached, and a row in it commits.
//! 3. The poll takes its snapshot, in which that row is settled. But its plan never reads it.
//!
//! Step 2 invalidates the parent, which the poll has locked. So this counts the invalidations of
//! locked parents, and the planner stamps each call of `snowflake_settled_id` with the count from
//! before the planning. A call that finds another count must settle nothing.
//!
//! A commit is visible before it sends its invalidations. No other transaction can write to the
//! partition until then, and this one keeps its floor until then. So a reader looks at the floors
//! first, and at the count afterwards.

use std::cell::{Cell, RefCell};
use std::sync::Once;

use crate::pg::{Oid, Simplify, callbacks, catalog, invalidation, lock, query_start};

/// More count as all relations.
const MAX_SUSPECTS: usize = 64;

thread_local! {
    static CHANGES: Cell<u16> = const { Cell::new(0) };
    /// Invalidated while we had them locked, where `None` stands for all. A
    /// callback cannot look up which of them are parents.
    static SUSPECTS: RefCell<Vec<Option<Oid>>> = const { RefCell::new(Vec::new()) };
}

pub fn watch() {
    static IS_WATCHING: Once = Once::new();
    IS_WATCHING.call_once(|| {
        callbacks::on_invalidation(note_invalidation);
        query_start::at_each_start(count_changes);
    });
}

/// For the query that is being planned.
pub fn stamp(call: &Simplify) -> u16 {
    watch();
    query_start::taken().unwrap_or_else(|| {
        let count = count_changes();
        // The planning began before we watched, so only the catalog can tell what it has missed.
        if call.may_lack_a_child() { count.wrapping_sub(1) } else { count }
    })
}

pub(super) fn is_outdated(stamp: u16) -> bool {
    let is_outdated = count_changes() != stamp;
    if is_outdated {
        // A prepared plan that the change does not concern would keep its stamp for good.
        invalidation::discard_plans();
    }
    is_outdated
}

fn count_changes() -> u16 {
    invalidation::accept();
    // A lookup can take in further invalidations.
    while let Some(suspect) = SUSPECTS.with_borrow_mut(Vec::pop) {
        if suspect.is_none_or(catalog::may_have_children) {
            CHANGES.set(CHANGES.get().wrapping_add(1));
            // If the invalidation came while PostgreSQL was listing the partitions, it has
            // cached the old list, and the next plan would lack the new one too.
            invalidation::forget(suspect);
        }
    }
    CHANGES.get()
}

/// No borrow of [`SUSPECTS`] lasts across a call into PostgreSQL.
fn note_invalidation(relation: Option<Oid>) {
    if relation.is_none_or(lock::is_held_on) {
        SUSPECTS.with_borrow_mut(|suspects| match suspects.len() {
            _ if suspects.contains(&relation) || suspects.contains(&None) => {}
            MAX_SUSPECTS => *suspects = vec![None],
            _ => suspects.push(relation),
        });
    }
}
