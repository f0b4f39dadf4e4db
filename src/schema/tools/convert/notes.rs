//! What the caller of a conversion should know.

use std::collections::HashSet;

use super::plan::Plan;
use crate::pg::catalog::{self, qualified_name as name};
use crate::pg::xact::lock::Mode;
use crate::pg::{Oid, spi};
use crate::schema::catalog::links::distinct;
use crate::schema::catalog::parts::describe_view;
use crate::schema::catalog::sequences::Sequence;
use crate::schema::finding::Finding;
use crate::schema::finding::Severity::Note;

/// From this size on, a rewrite is likely to take longer than a client waits.
const BIG_BYTES: i64 = 100 << 20;

const SIZES: &str =
    "SELECT size, pg_size_pretty(size) FROM unnest($1) WITH ORDINALITY list (id, place),
    pg_total_relation_size(id) size ORDER BY place";

pub fn all(plan: &Plan, needed: &HashSet<Oid>) -> Vec<Finding> {
    let (model, key) = (&plan.model, plan.key());
    let (table, label) = (name(key.table), key.column().label());

    let locked = plan.locks(needed).into_iter().filter(|(_, mode)| *mode == Mode::AccessExclusive);
    let (locked, _) = listed(locked.map(|(relation, _)| relation), "rpf");
    let mut notes = vec![Note.of(
        &table,
        format!("tables locked until the transaction ends: {locked}"),
        "Set lock_timeout to bound the wait for them.",
    )];
    let (rewritten, bytes) = listed(model.tables(), "r");
    if !rewritten.is_empty() {
        let mut hint = String::from("Readers and writers wait for as long as that takes.");
        if bytes >= BIG_BYTES {
            hint += " To avoid that, widen the key online first with snowflake_widen_script; see widen.md in the manual.";
        }
        notes.push(Note.of(&table, format!("tables rewritten: {rewritten}"), hint));
    }

    for view in &model.views {
        let is_materialized = catalog::kind_of(view.id) == Some('m');
        let hint = if is_materialized {
            "If it is populated, it is refreshed."
        } else {
            "It keeps its owner, grants and comments."
        };
        notes.push(Note.that(&describe_view(view.id), "is dropped and made anew", hint));
    }
    for attachment in &model.attachments {
        notes.push(Note.that(
            &attachment.part.object(),
            "is dropped and made anew",
            "It keeps its definition and its state.",
        ));
    }

    for sequence in plan.sequences.iter().filter(|it| plan.is_dropped(it, needed)) {
        let hint = "An application that calls nextval() or currval() on it then fails.";
        notes.push(Note.that(&format!("sequence {}", name(sequence.id)), "is dropped", hint));
    }
    if !model.narrow.is_empty() {
        let problem = format!(
            "prepared statements that return {label} or a reference to it must be prepared again"
        );
        notes.push(Note.of(&label, problem, "Until then they fail with \"cached plan must not change result type\". Reconnect the pools."));
    }
    let always = [
        (
            format!("a client's lastInsertId, currval() and lastval() go stale for {label}"),
            "Use INSERT ... RETURNING.",
        ),
        (
            format!(
                "the old keys in {label} have no time, and are lower than snowflake_min_id of any time since the layout began"
            ),
            "Write a retention rule with snowflake_timestamp(id), which is NULL for them.",
        ),
        (
            format!(
                "a tool that walks {label} from its lowest value to its highest in fixed steps will no longer finish"
            ),
            "Have it take each batch with WHERE id > last ORDER BY id LIMIT n.",
        ),
    ];
    notes.extend(always.map(|(problem, hint)| Note.of(&label, problem, hint)));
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
    let sizes = spi::select::<(i64, String)>(SIZES, &[tables.as_slice().into()]);
    let items: Vec<_> = tables
        .iter()
        .zip(&sizes)
        .map(|(table, (_, size))| format!("{} ({size})", name(*table)))
        .collect();
    (items.join(", "), sizes.iter().map(|(bytes, _)| bytes).sum())
}
