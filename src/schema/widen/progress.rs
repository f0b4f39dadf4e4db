//! What other connections can see of a widening.

use super::job;
use super::leaf::{Hidden, Leaf, Step};
use crate::pg::storage::walk;
use crate::pg::{Oid, RANGE_PAGES, hidden, qualified_name as name, transaction, twins};
use crate::schema::catalog::distinct;
use crate::schema::exec::Session;

/// For each relation, its next step, and the share of that which is done.
pub fn all() -> Vec<(Oid, Step, Option<f64>)> {
    // A standby cannot read an unlogged copy.
    let hidden = if transaction::in_recovery() { Vec::new() } else { Hidden::all() };
    let row = |table: Oid| {
        let Some(leaf) = Leaf::read(table) else {
            let has_copy = hidden.iter().any(|it| it.host == table && it.is_copy);
            return (table, if has_copy { Step::Prepare } else { Step::Finish }, None);
        };
        let share = |done: f64, all: f64| Some((done / all.max(1.0)).min(1.0));
        let ranges = f64::from(walk::page_count(table)) / f64::from(RANGE_PAGES);
        let (step, indexes) = (leaf.steps()[0], twins::indexes_of(table).len() as f64);
        let done = match step {
            Step::Fill => share(leaf.progress.filled.into(), ranges),
            Step::Index => share(indexes - leaf.untwinned.len() as f64, indexes),
            Step::Verify => share(leaf.progress.verified.into(), ranges),
            _ => None,
        };
        (table, step, done)
    };
    distinct(hidden.iter().map(|it| it.host)).into_iter().map(row).collect()
}

/// A sentence for `snowflake_status`. It waits for no lock.
pub fn abandoned() -> Option<String> {
    hidden::anchor().filter(|_| !transaction::in_recovery())?;
    Session::with(|_| {
        let first = Hidden::all().first()?.host;
        job::running().is_empty().then(|| {
            format!(
                "The widening of {} is unfinished, and no step of it is running. Writers may be slower, and \
                 materialized views unreadable, until you run snowflake_widen_script or snowflake_widen_abort_script.",
                name(first)
            )
        })
    })
}
