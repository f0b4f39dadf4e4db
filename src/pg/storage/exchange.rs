//! Giving a table other files. All of it needs exclusive locks, and a rollback undoes all of it.

use std::mem::swap;

use pgrx::pg_sys::{self, Datum, HeapTuple, Oid, ReindexParams};

use super::access::CatalogRow;
use super::copy::{self, TableCopy};
use super::{hidden, twins, walk};
use crate::pg::catalog::{self, RELATIONS, Relation};
use crate::pg::sys::{guarded, text};
use crate::pg::xact::{Mode, lock, snapshot};

guarded! {
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    fn reindex_relation(statement: *const pg_sys::ReindexStmt, table: Oid, flags: i32, options: *mut ReindexParams) -> bool;
    #[cfg(not(any(feature = "pg17", feature = "pg18")))]
    fn reindex_relation(table: Oid, flags: i32, options: *mut ReindexParams) -> bool;
}

/// Gives a table, its TOAST table and its indexes empty files, as TRUNCATE does. The rewrite that follows
/// moves the rows' predicate locks to the table.
pub fn set_aside(table: Oid) {
    // SAFETY: the relation is open and locked, and has a file.
    let renew = |open: &Relation| unsafe {
        pg_sys::CheckTableNotInUse(open.as_ptr(), c"widen".as_ptr());
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        pg_sys::RelationSetNewRelfilenode(open.as_ptr(), open.class().relpersistence);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        pg_sys::RelationSetNewRelfilenumber(open.as_ptr(), open.class().relpersistence);
    };
    assert_eq!(catalog::kind_of(table), Some('r'));
    let (flags, mut options) = (pg_sys::REINDEX_REL_PROCESS_TOAST as _, ReindexParams::default());
    // SAFETY: it opens and locks the table.
    snapshot::with_latest(|_| unsafe {
        for relation in [table].into_iter().chain(toast_of(table)) {
            lock::relation(relation, Mode::AccessExclusive);
            Relation::with(relation, Mode::AccessExclusive, renew);
        }
        #[cfg(any(feature = "pg17", feature = "pg18"))]
        reindex_relation(std::ptr::null(), table, flags, &mut options);
        #[cfg(not(any(feature = "pg17", feature = "pg18")))]
        reindex_relation(table, flags, &mut options);
        pg_sys::CommandCounterIncrement();
    });
}

/// Gives the table the copy's rows and each of its indexes a twin's file, and drops the copy. It returns
/// false, and does nothing, unless the table is empty and has the copy's columns.
pub fn adopt(copy: TableCopy, twins: &[(Oid, Oid)]) -> bool {
    let table = copy.table;
    // SAFETY: the table is open.
    let is_alike = Relation::with(table, Mode::AccessExclusive, |open| unsafe {
        copy.beside(open.as_ptr(), Mode::AccessExclusive, |it| it.has_columns(|a, b| a == b))
    });
    let is_paired = twins::indexes_of(table).iter().all(|own| twins.iter().any(|it| it.0 == *own));
    if is_alike != Some(true) || walk::page_count(table) > 0 || !is_paired {
        return false;
    }
    let toast_options = copy::options(toast_of(table).unwrap_or_default());
    snapshot::with_latest(|_| {
        twins.iter().for_each(|&(own, twin)| exchange_files(own, twin));
        exchange_files(table, copy.id);
        add_dropped_column(copy);
        hidden::drop(copy.id);
        toast_of(table).inspect(|&toast| make_own(table, toast, toast_options));
    });
    true
}

fn toast_of(table: Oid) -> Option<Oid> {
    Some(CatalogRow::of_relation(table)?.form.reltoastrelid).filter(|toast| *toast != Oid::INVALID)
}

fn exchange_files(own: Oid, other: Oid) {
    let [first, second] = [own, other].map(|relation| {
        lock::relation(relation, Mode::AccessExclusive);
        CatalogRow::of_relation(relation).expect("it is locked")
    });
    let (a, b) = (&mut *first.form, &mut *second.form);
    assert_eq!((a.relam, a.relpersistence), (b.relam, b.relpersistence));
    swap(&mut a.relfilenode, &mut b.relfilenode);
    swap(&mut a.reltablespace, &mut b.reltablespace);
    swap(&mut a.relfrozenxid, &mut b.relfrozenxid);
    swap(&mut a.relminmxid, &mut b.relminmxid);
    swap(&mut a.relpages, &mut b.relpages);
    swap(&mut a.reltuples, &mut b.reltuples);
    swap(&mut a.relallvisible, &mut b.relallvisible);
    #[cfg(feature = "pg18")]
    swap(&mut a.relallfrozen, &mut b.relallfrozen);
    // SAFETY: both are locked, and each row describes the files that it now has.
    unsafe {
        // Rows name their TOAST table by its OID, so all of that moves.
        if b.reltoastrelid != Oid::INVALID {
            swap(&mut a.reltoastrelid, &mut b.reltoastrelid);
            let moves = [(a.reltoastrelid, other, own), (b.reltoastrelid, own, other)];
            for (toast, from, to) in moves.into_iter().filter(|it| it.0 != Oid::INVALID) {
                pg_sys::changeDependencyFor(RELATIONS, toast, RELATIONS, from, to);
            }
        }
        first.save();
        second.save();
        // Otherwise the entry that is rebuilt second would point to the other's storage manager.
        #[cfg(not(any(feature = "pg17", feature = "pg18")))]
        [own, other].into_iter().for_each(|relation| pg_sys::RelationCloseSmgrByOid(relation));
        pg_sys::CommandCounterIncrement();
    }
}

/// The rows' last attribute becomes a dropped column. ALTER TABLE could not add one to a partition.
fn add_dropped_column(copy: TableCopy) {
    let class = CatalogRow::of_relation(copy.table).expect("it is locked");
    class.form.relnatts += 1;
    let number = class.form.relnatts;
    let (cache, none) = (pg_sys::SysCacheIdentifier::ATTNUM as _, Datum::null());
    // SAFETY: the copy has a column of that number and the table one before it, with rows in pg_attribute.
    unsafe {
        let [last, row] = [(copy.table, number - 1), (copy.id, number)].map(|(id, number)| {
            pg_sys::SearchSysCacheCopy(cache, id.into(), number.into(), none, none)
        });
        // Newer minor releases keep a version in a column's options, which must not fall from one to the next.
        let field = pg_sys::Anum_pg_attribute_attoptions;
        let options = pg_sys::SysCacheGetAttr(cache, last, field as _, &mut false);
        let row = with_options(pg_sys::AttributeRelationId, row, field, options);
        let column = pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_attribute>(row);
        column.as_mut().expect("the copy has it").attrelid = copy.table;
        Relation::with(pg_sys::AttributeRelationId, Mode::RowExclusive, |catalog| {
            pg_sys::CatalogTupleInsert(catalog.as_ptr(), row)
        });
        class.save();
        pg_sys::CommandCounterIncrement();
        pg_sys::RemoveAttributeById(copy.table, number);
        pg_sys::CommandCounterIncrement();
    }
}

/// Gives an adopted TOAST table its names, and the options that the old one had last.
fn make_own(table: Oid, toast: Oid, options: Datum) {
    let name = format!("pg_toast_{}", table.to_u32());
    let mut row = CatalogRow::of_relation(toast).expect("it is locked");
    // Logical decoding would skip its values for ever.
    row.form.relrewrite = Oid::INVALID;
    // SAFETY: the options are NULL or those of a TOAST table, and the relation is locked.
    unsafe {
        row.tuple = with_options(RELATIONS, row.tuple, pg_sys::Anum_pg_class_reloptions, options);
        row.save();
        pg_sys::CommandCounterIncrement();
        if catalog::name_of(toast) != name {
            let index = twins::indexes_of(toast)[0];
            for (id, name) in [(toast, name.clone()), (index, name + "_index")] {
                pg_sys::RenameRelationInternal(id, text::encode(&name).as_ptr(), true, id == index);
            }
            pg_sys::CommandCounterIncrement();
        }
    }
}

/// # Safety
/// The row must be one of that catalog, and `options` a value for that field or 0 for NULL.
unsafe fn with_options(catalog: Oid, row: HeapTuple, field: u32, mut options: Datum) -> HeapTuple {
    let (field, is_null) = (&mut (field as i32), &mut options.is_null());
    // SAFETY: the caller's promise.
    Relation::with(catalog, Mode::RowExclusive, |it| unsafe {
        pg_sys::heap_modify_tuple_by_cols(
            row,
            (*it.as_ptr()).rd_att,
            1,
            field,
            &mut options,
            is_null,
        )
    })
}
