//! Finds tables that have an index or a partition key on a function.

use std::ptr::null_mut;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Oid};

use super::lock::Mode;
use super::relation::Relation;

unsafe extern "C-unwind" {
    fn find_all_inheritors(
        parent: Oid,
        lock: pg_sys::LOCKMODE,
        counts: *mut *mut pg_sys::List,
    ) -> *mut pg_sys::List;
}

pub fn is_indexed_by(table: Oid, with_children: bool, function: Oid) -> bool {
    // SAFETY: catalog lookups, which allow for a relation that has gone.
    relations_that_call(function).into_iter().any(|relation| unsafe {
        let indexed = pg_sys::IndexGetRelation(relation, true);
        let caller = if indexed == pg_sys::InvalidOid { relation } else { indexed };
        let family = || find_all_inheritors(table, pg_sys::NoLock as _, null_mut());
        caller == table
            || with_children && pg_sys::list_member_oid(pg_guard_ffi_boundary(family), caller)
    })
}

/// The indexes and partitioned tables, from `pg_depend`.
fn relations_that_call(function: Oid) -> Vec<Oid> {
    const PG_DEPEND: Oid = Oid::from_u32(2608);
    const BY_REFERENCE: Oid = Oid::from_u32(2674);
    let [class, object, part] = [1, 2, 3];
    let keys = [(4, pg_sys::ProcedureRelationId), (5, function)];
    let mut relations = Vec::new();
    // SAFETY: the keys are the index's first columns.
    Relation::with(PG_DEPEND, Mode::AccessShare, |catalog| unsafe {
        catalog.scan(Some(BY_REFERENCE), &keys, |row| {
            let get =
                |column| Oid::from_u32(row.get(column).expect("it is not null").value() as u32);
            if get(class) == pg_sys::RelationRelationId && get(part) == Oid::INVALID {
                relations.push(get(object));
            }
        });
    });
    relations
}
