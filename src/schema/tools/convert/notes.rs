//! What the caller of a conversion should know.

use std::collections::HashSet;

use super::plan::Plan;
use crate::pg::{Mode, Oid, catalog, qualified_name as name, spi};
use crate::schema::catalog::{Sequence, describe_view, distinct};
use crate::schema::finding::Finding;
use crate::schema::finding::Severity::Note;

/// From this size on, a rewrite is likely to take longer than a client waits.
const BIG_BYTES: i64 = 100 << 20;

pub fn all(plan: &Plan, needed: &HashSet<Oid>) -> Vec<Finding> {
    let (model, key) = (&plan.model, plan.key());
    let (table, label) = (name(key.table), key.column().label());

    let locked = plan.locks(needed).into_iter().filter(|(_, mode)| *mode == Mode::AccessExclusive);
    let (locked, _) = listed(locked.map(|(relation, _)| relation), "rpf");
    let hint = "Set lock_timeout to bound the wait for them.";
    let problem = format!("tables locked until the transaction ends: {locked}");
    let mut notes = vec![Note.of(&table, problem, hint)];
    let (rewritten, bytes) = listed(model.tables(), "r");
    if !rewritten.is_empty() {
        let mut hint = String::from("Readers and writers wait for as long as that takes.");
        if bytes >= BIG_BYTES {
            hint += " To avoid that, first widen the key online with snowflake_widen_script.";
        }
        notes.push(Note.of(&table, format!("tables rewritten: {rewritten}"), hint));
    }
    let views = model.views.iter().map(|view| describe_view(view.id));
    for object in views.chain(model.attachments.iter().map(|it| it.part.object())) {
        let hint = "It keeps its definition, owner, grants and state.";
        notes.push(Note.that(&object, "is dropped and recreated", hint));
    }
    for sequence in plan.sequences.iter().filter(|it| plan.is_dropped(it, needed)) {
        let hint = "An application that calls nextval() or currval() on it then fails.";
        notes.push(Note.that(&format!("sequence {}", name(sequence.id)), "is dropped", hint));
    }
    let mut note = |problem: String, hint| notes.push(Note.of(&label, problem, hint));
    if !model.narrow.is_empty() {
        let hint = "Until then they fail. Reconnect clients, and run RECONNECT in PgBouncer.";
        note(format!("prepared statements that return {label} must be prepared again"), hint);
    }
    let hint = "Use INSERT ... RETURNING.";
    note(format!("lastInsertId, currval() and lastval() will no longer give {label}"), hint);
    let hint = "To delete rows by age, use snowflake_timestamp(id), which is NULL for these keys.";
    note(format!("the old keys in {label} have no time, and sort before all IDs"), hint);
    let hint = "Have it take each batch with WHERE id > last ORDER BY id LIMIT n.";
    note(format!("a tool that walks {label} in fixed steps will no longer finish"), hint);
    notes
}

/// What it takes to go back. Call it under the locks.
pub fn last_values(plan: &Plan, needed: &HashSet<Oid>) -> Vec<Finding> {
    let dropped = plan.sequences.iter().filter(|sequence| plan.is_dropped(sequence, needed));
    let note = |sequence: &Sequence| {
        let problem =
            format!("the last value of {} was {}", name(sequence.id), sequence.last_value()?);
        Some(Note.of("", problem, "To go back, create a sequence that starts after it."))
    };
    dropped.filter_map(note).collect()
}

/// Those relations that are of one of `kinds`, each with its size, and the sum of the sizes.
fn listed(relations: impl IntoIterator<Item = Oid>, kinds: &str) -> (String, i64) {
    let mut tables = distinct(relations);
    tables.retain(|table| catalog::kind_of(*table).is_some_and(|kind| kinds.contains(kind)));
    tables.sort_by_cached_key(|table| name(*table));
    let (mut items, mut total) = (Vec::new(), 0);
    for table in tables {
        let query = "SELECT size, pg_size_pretty(size) FROM pg_total_relation_size($1) size";
        let (bytes, size): (i64, String) = spi::one(query, &[table.into()]).unwrap_or_default();
        items.push(format!("{} ({size})", name(table)));
        total += bytes;
    }
    (items.join(", "), total)
}
