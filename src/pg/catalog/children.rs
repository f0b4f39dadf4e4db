//! Finds the partitions and children that a plan in the making has missed.

use std::collections::{HashMap, HashSet};

use pgrx::pg_sys::{self, Oid, PartitionDirectory};

use super::invalidation;
use super::lookup::kind_of;
use super::relation::Relation;
use crate::pg::sys::guarded;
use crate::pg::xact::snapshot::ActiveSnapshot;
use crate::pg::xact::{Mode, lock};

const INHERITS: Oid = Oid::from_u32(2611);

guarded! {
    fn PartitionDirectoryLookup(directory: PartitionDirectory, table: pg_sys::Relation) -> pg_sys::PartitionDesc;
}

/// Looks only at the parents that this backend has locked.
///
/// # Safety
/// `directory` must be NULL, or that of the planner which is running.
pub(in crate::pg) unsafe fn any_missed(directory: PartitionDirectory) -> bool {
    let mut children = HashMap::<Oid, Vec<_>>::new();
    // SAFETY: it is a catalog, whose columns are a child, its parent, a number and `inhdetachpending`.
    Relation::with(INHERITS, Mode::AccessShare, |rows| unsafe {
        rows.scan(None, &[], |row| {
            let [child, parent] =
                [1, 2].map(|n| Oid::from_u32(row.get(n).map_or(0, |it| it.value() as u32)));
            let is_leaving = row.get(4).is_some_and(|flag| flag.value() != 0);
            children.entry(parent).or_default().extend((!is_leaving).then(|| (child, row.xmin())));
        });
    });
    // A list of partitions that changed while PostgreSQL was reading it would stay in the cache.
    children.keys().for_each(|parent| invalidation::forget(Some(*parent)));
    children.retain(|parent, _| lock::is_held_on(*parent));
    children.into_iter().any(|(parent, children)| match kind_of(parent) {
        // The planner keeps each list of partitions that it has used.
        Some('p') if directory.is_null() => false,
        // SAFETY: the directory keeps the list, which has that many OIDs, until the planner ends.
        Some('p') => Relation::with(parent, Mode::AccessShare, |table| unsafe {
            let known = &*PartitionDirectoryLookup(directory, table.as_ptr());
            let known =
                HashSet::<_>::from_iter((0..known.nparts as usize).map(|n| *known.oids.add(n)));
            children.iter().any(|(child, _)| !known.contains(child))
        }),
        // It reads other children from the catalog, after it has taken its snapshot.
        Some('r' | 'f') => ActiveSnapshot::with(|snapshot| {
            children.iter().any(|child| snapshot.is_none_or(|it| it.was_running(child.1.into())))
        }),
        _ => false,
    })
}
