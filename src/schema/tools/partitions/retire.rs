//! `snowflake_drop_partitions` and `snowflake_detach_partitions`.

use std::ops::Range;

use super::periods;
use super::table::{Plan, Step, Table, linked, locks};
use crate::id::{Id, Layout, SERIAL_KEYS, UnixMillis};
use crate::pg::{Mode, Oid, catalog, clock, qualified_name as name, wait, warning};
use crate::schema::catalog::keys::Key;
use crate::schema::catalog::{Column, Links, Partition, storage_of};
use crate::schema::exec::Session;
use crate::schema::refusal::Refusal;

const DAY_MILLIS: i64 = 86_400_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Drop,
    Detach,
}

/// The columns that have our default, and all that hold their values.
pub fn id_columns(session: &Session, links: &Links) -> Vec<Column> {
    let keys =
        Key::all(&session.extension, links).into_iter().filter(|key| key.sequences.is_empty());
    links.holders(&keys.map(|key| key.column).collect::<Vec<_>>())
}

pub fn plan(session: &Session, id: Oid, layout: &Layout, before: UnixMillis, fate: Fate) -> Plan {
    let (table, links, mut plan) = (Table::owned(id), Links::read(), Plan::default());
    if let Some((it, _)) = table.ranges.iter().find(|(it, ids)| is_misdated(layout, it, ids)) {
        Refusal::Misdated(it.id).raise();
    }
    let is_telling =
        |(it, ids): &_| holds_the_present(layout, ids) || is_named_for(layout, it, ids);
    if !table.ranges.iter().any(is_telling) && !id_columns(session, &links).contains(&table.key) {
        Refusal::BoundsAreNoIds(id).raise();
    }
    let (limit, mut retired) = (i128::from(layout.min_id(before).get()), Vec::new());
    for (partition, ids) in table.ranges.iter().take_while(|(_, ids)| ids.end <= limit) {
        let mut hint = "Remove it yourself when its rows may go.";
        let has_serial_keys = || table.has_row(partition.id, &format!("key < {SERIAL_KEYS}"));
        let reason = if is_leaving(partition) {
            hint = "Finish that with ALTER TABLE ... DETACH PARTITION ... FINALIZE.";
            "it is being detached, or a part of it is"
        } else if ids.start == i128::MIN && table.has_row(partition.id, "true") {
            "it has no lower bound, so nothing shows that its keys are IDs"
        } else if ids.start < SERIAL_KEYS.into() && has_serial_keys() {
            "it holds old serial keys, which do not tell their age"
        } else {
            plan.steps.extend(steps(&table, &links, partition, fate));
            retired.push(partition.id);
            continue;
        };
        let problem = format!("{} is skipped: {reason}", name(partition.id));
        plan.warnings.push(warning(problem).hint(hint));
    }
    let due = format!("key >= {SERIAL_KEYS} AND key < {limit}");
    if let Some(default) = table.default.filter(|it| table.has_row(*it, &due)).map(name) {
        let problem =
            format!("the default partition {default} holds rows that are due, and keeps them");
        let hint = "Delete those rows yourself when they, and the rows that refer to them, may go.";
        plan.warnings.push(warning(problem).hint(hint));
    }
    if !retired.is_empty() {
        let retired = links.with_partitions(retired);
        let ends = retired.iter().chain([&id]).flat_map(|table| linked(&links, *table));
        let others = locks(&links, table.default.into_iter().chain(ends), Mode::AccessExclusive);
        let own = [vec![id], retired.clone(), storage_of(&retired)].concat();
        // Its types, constraints and defaults are locked as they go.
        plan.lock_count = own.len() * if fate == Fate::Drop { 3 } else { 1 };
        plan.locks = own.into_iter().map(|it| (it, Mode::AccessExclusive)).chain(others).collect();
    }
    plan
}

fn is_leaving(partition: &Partition) -> bool {
    wait::check_depth();
    partition.is_leaving
        || partition.kind == 'p' && Partition::of(partition.id).iter().any(is_leaving)
}

fn steps(table: &Table, links: &Links, partition: &Partition, fate: Fate) -> Vec<Step> {
    let (parent, own) = (table.key.table, name(partition.id));
    // Detaching checks that no row refers to it, and lets go of the foreign keys that do.
    let is_detached =
        fate == Fate::Detach || links.foreign_keys_of(parent).any(|key| key.target == parent);
    let detach =
        is_detached.then(|| format!("ALTER TABLE {} DETACH PARTITION {own}", table.name()));
    let foreign = if partition.kind == 'f' { "FOREIGN " } else { "" };
    // Inherited foreign keys would block the other table's retention, or cascade into the archive.
    // PostgreSQL 14 drops some by itself.
    let is_parents = |id| links.foreign_keys_of(parent).any(|it| it.id == id && it.table == parent);
    let keys = links.foreign_keys_of(partition.id).filter(|key| key.table == partition.id);
    let keys = keys.filter(|key| is_parents(key.parent)).map(|key| key.quoted());
    let drop_key = |key| format!("ALTER TABLE {own} DROP CONSTRAINT IF EXISTS {key}");
    let rest = match fate {
        Fate::Drop => vec![format!("DROP {foreign}TABLE {own}")],
        Fate::Detach => keys.map(drop_key).collect(),
    };
    detach.into_iter().map(Step::AsOwner).chain(rest.into_iter().map(Step::AsCaller)).collect()
}

pub fn time_of(layout: &Layout, bound: i128) -> Option<UnixMillis> {
    Some(layout.split(Id::new(bound.try_into().ok()?)?).ok()?.created_at)
}

fn holds_the_present(layout: &Layout, ids: &Range<i128>) -> bool {
    let ends = time_of(layout, ids.start).zip(time_of(layout, ids.end));
    let is_short = ends.is_some_and(|(start, end)| end.since(start) < 3652 * DAY_MILLIS);
    is_short && ids.contains(&layout.min_id(clock::now()).get().into())
}

/// Whether its name has a date that is well after the time of its bounds. In this layout they would
/// then read as older than they are.
fn is_misdated(layout: &Layout, partition: &Partition, ids: &Range<i128>) -> bool {
    let bound = if ids.start == i128::MIN { ids.end } else { ids.start };
    let date = periods::date_in(&catalog::name_of(partition.id));
    date.zip(time_of(layout, bound.max(0)))
        .is_some_and(|(date, time)| date.millis().since(time) > DAY_MILLIS)
}

/// Whether it looks like the work of `snowflake_create_partitions`. Any small bound reads as the
/// layout's epoch, so the bound must be the first ID of a later tick.
fn is_named_for(layout: &Layout, partition: &Partition, ids: &Range<i128>) -> bool {
    let start = time_of(layout, ids.start)
        .filter(|time| ids.start > 0 && ids.start == layout.min_id(*time).get().into());
    let date = periods::date_in(&catalog::name_of(partition.id));
    start.zip(date).is_some_and(|(start, date)| date.millis().since(start).abs() <= DAY_MILLIS)
}
