//! Finds tables that have an index or a partition key on a function. Those serve only a
//! condition as it was written.

use std::num::NonZeroUsize;
use std::ptr::null_mut;

use pgrx::PgRelation;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Oid};

use super::held::Held;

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
    const BY_REFERENCE: Oid = Oid::from_u32(2674);
    let [class, object, part, referenced_class, referenced] = [1, 2, 3, 4, 5];
    let mut relations = Vec::new();
    // SAFETY: the keys are the index's first columns, and rows are read before the scan ends.
    unsafe {
        let catalog =
            Held::new(PgRelation::with_lock(Oid::from_u32(2608), pg_sys::AccessShareLock as _));
        let mut keys = [(referenced_class, pg_sys::ProcedureRelationId), (referenced, function)]
            .map(|(column, oid)| {
                let (mut key, equal) =
                    (pg_sys::ScanKeyData::default(), pg_sys::BTEqualStrategyNumber as _);
                pg_sys::ScanKeyInit(
                    &mut key,
                    column as _,
                    equal,
                    Oid::from_u32(pg_sys::F_OIDEQ),
                    oid.into(),
                );
                key
            });
        let scan = pg_sys::systable_beginscan(
            catalog.as_ptr(),
            BY_REFERENCE,
            true,
            null_mut(),
            2,
            keys.as_mut_ptr(),
        );
        while let Some(row) = pg_sys::systable_getnext(scan).as_mut() {
            let mut get = |column| {
                let value = pgrx::heap_getattr_raw(
                    row,
                    NonZeroUsize::new(column).expect("not zero"),
                    catalog.rd_att,
                );
                Oid::from_u32(value.expect("pg_depend has no NULL").value() as u32)
            };
            if get(class) == pg_sys::RelationRelationId && get(part) == pg_sys::InvalidOid {
                relations.push(get(object));
            }
        }
        pg_sys::systable_endscan(scan);
    }
    relations
}
