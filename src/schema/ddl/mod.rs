//! The statements that widen a model's columns. None ends in a semicolon.

mod attachments;
mod constraints;
pub mod indexes;
pub mod restore;
pub mod views;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::catalog::Model;
use crate::pg::{Oid, qualified_name as name, quote};

/// Drops the attachments and views that are in the way.
pub fn clear(model: &Model) -> Vec<String> {
    let mut doomed: Vec<_> = model.views.iter().collect();
    doomed.sort_by_key(|view| Reverse(view.depth));
    let attachments = model.attachments.iter().map(attachments::drop);
    attachments.chain(doomed.into_iter().map(views::drop)).collect()
}

/// Recreates what [`clear`] dropped. Materialized views are left empty.
pub fn remake(model: &Model) -> Vec<String> {
    let views = model.views.iter().flat_map(|view| views::create(model, view));
    views.chain(model.attachments.iter().flat_map(attachments::create)).collect()
}

/// One statement for each table, so that each is rewritten once.
pub fn retype(model: &Model) -> Vec<String> {
    let (distances, first) =
        (model.numeric_distances(), model.holders.first().map(|key| key.table));
    let mut changes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for holder in model.narrow.iter().filter(|holder| !holder.is_inherited) {
        let rank = match distances.get(&holder.table) {
            Some(distance) => -distance.unwrap_or_default().cast_signed(),
            None => (Some(holder.table) != first).into(),
        };
        let change = format!("ALTER COLUMN {} TYPE bigint", quote(&holder.name));
        changes.entry((rank, name(holder.table))).or_default().insert(holder.number, change);
    }
    let statement = |((_, table), changes): (_, BTreeMap<_, _>)| {
        format!("ALTER TABLE {table} {}", changes.into_values().collect::<Vec<_>>().join(", "))
    };
    changes.into_iter().map(statement).collect()
}

/// Restores what ALTER TABLE forgets of the objects that it recreates.
pub fn mend(model: &Model) -> Vec<String> {
    [indexes::after_retyping(model), constraints::after_retyping(model)].concat()
}

/// All that follows [`retype`].
pub fn finish(model: &Model) -> Vec<String> {
    // A partitioned table's ANALYZE covers its partitions.
    let tables = model.narrow.iter().filter(|it| !it.is_in_partition).map(|it| name(it.table));
    let analyses = BTreeSet::from_iter(tables).iter().map(|it| format!("ANALYZE {it}")).collect();
    // Last, since a refresh must meet the policies again.
    let refreshes = populated(model).flat_map(views::refresh).collect();
    [mend(model), remake(model), analyses, refreshes].concat()
}

/// The materialized views that have rows.
pub fn populated(model: &Model) -> impl Iterator<Item = Oid> {
    let relations =
        model.views.iter().filter_map(|view| Some(&model.details.get(&view.id)?.relation));
    relations.filter(|view| view.kind == 'm' && view.is_populated).map(|view| view.id)
}

/// As a client would send them.
pub fn terminated(statements: Vec<String>) -> Vec<String> {
    statements.into_iter().map(|statement| statement + ";").collect()
}
