//! Whether a table, or one under it, has an index or a partition key that calls a function.
//!
//! Finding out takes time for each partition, also for those that a query would prune. So the
//! answers are kept until one of the tables that they rest on changes.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Once;

use crate::pg::hooks::query_table::Table;
use crate::pg::{Oid, callbacks, index_keys};

thread_local! {
    /// By table, whether those under it count, and function.
    static ANSWERS: RefCell<BTreeMap<(u32, bool, u32), bool>> = const { RefCell::new(BTreeMap::new()) };
    static WATCHED: RefCell<BTreeSet<u32>> = const { RefCell::new(BTreeSet::new()) };
    static IS_OUTDATED: Cell<bool> = const { Cell::new(false) };
}

pub fn is_indexed_by(table: &Table, function: Oid) -> bool {
    static IS_WATCHING: Once = Once::new();
    IS_WATCHING.call_once(|| callbacks::on_invalidation(note_change));
    if IS_OUTDATED.take() {
        ANSWERS.take();
        WATCHED.take();
    }
    let key = (table.oid.to_u32(), table.has_children, function.to_u32());
    if let Some(answer) = ANSWERS.with_borrow(|answers| answers.get(&key).copied()) {
        return answer;
    }
    let family = if table.has_children { index_keys::family(table.oid) } else { vec![table.oid] };
    let answer = family.into_iter().any(|member| {
        WATCHED.with_borrow_mut(|watched| watched.insert(member.to_u32()));
        index_keys::expressions(member, table.make).into_iter().any(|tree| tree.calls(function))
    });
    ANSWERS.with_borrow_mut(|answers| answers.insert(key, answer));
    answer
}

/// No borrow of [`WATCHED`] lasts across a call into PostgreSQL.
fn note_change(relation: Option<Oid>) {
    if relation.is_none_or(|oid| WATCHED.with_borrow(|watched| watched.contains(&oid.to_u32()))) {
        IS_OUTDATED.set(true);
    }
}
