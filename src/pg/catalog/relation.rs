//! An open relation.

use std::num::NonZeroUsize;
use std::ptr::{NonNull, null_mut};

use pgrx::pg_sys::{self, Datum, Oid};

use crate::pg::sys::guarded;
use crate::pg::xact::Mode;

guarded! {
    fn try_relation_open(relation: Oid, mode: pg_sys::LOCKMODE) -> pg_sys::Relation;
}

/// It is only ever lent to a closure, so it cannot outlive its transaction.
pub struct Relation(NonNull<pg_sys::RelationData>);

/// A row of a relation, during a scan.
pub(in crate::pg) struct Row<'a>(&'a Relation, pg_sys::HeapTuple);

impl Relation {
    /// Opens a relation for `work`, under a lock that ends with it.
    pub fn with<T>(oid: Oid, mode: Mode, work: impl FnOnce(&Self) -> T) -> T {
        Self::try_with(oid, mode, work).expect("the relation exists")
    }

    /// `None` if there is no such relation.
    pub fn try_with<T>(oid: Oid, mode: Mode, work: impl FnOnce(&Self) -> T) -> Option<T> {
        // SAFETY: it returns NULL or an open relation, which is closed only after `work`.
        unsafe {
            let relation = Self(NonNull::new(try_relation_open(oid, mode as _))?);
            let result = work(&relation);
            pg_sys::relation_close(relation.as_ptr(), mode as _);
            Some(result)
        }
    }

    /// A copy of its row in `pg_class`, which an invalidation may replace at any time.
    pub(in crate::pg) fn class(&self) -> pg_sys::FormData_pg_class {
        // SAFETY: an open relation has that row.
        unsafe { (*self.as_ptr()).rd_rel.read() }
    }

    pub(in crate::pg) fn as_ptr(&self) -> pg_sys::Relation {
        self.0.as_ptr()
    }

    /// Visits the rows whose `keys` have those OIDs, or all rows without an index.
    ///
    /// # Safety
    /// The relation must be a heap or a sequence. The keys must be the numbers of columns of
    /// type `oid`, with which the index begins.
    pub(in crate::pg) unsafe fn scan(
        &self,
        index: Option<Oid>,
        keys: &[(i16, Oid)],
        mut visit: impl FnMut(Row),
    ) {
        let (equal, function) =
            (pg_sys::BTEqualStrategyNumber as _, Oid::from_u32(pg_sys::F_OIDEQ));
        // SAFETY: the caller's promise. A row is used only until the next is read.
        unsafe {
            let key = |&(column, oid): &(i16, Oid)| {
                let mut key = pg_sys::ScanKeyData::default();
                pg_sys::ScanKeyInit(&mut key, column, equal, function, oid.into());
                key
            };
            let mut keys: Vec<_> = keys.iter().map(key).collect();
            let (count, keys) = (keys.len() as _, keys.as_mut_ptr());
            let (table, by) = (self.as_ptr(), index.unwrap_or_default());
            let scan =
                pg_sys::systable_beginscan(table, by, index.is_some(), null_mut(), count, keys);
            while let Some(row) = pg_sys::systable_getnext(scan).as_mut() {
                visit(Row(self, row));
            }
            pg_sys::systable_endscan(scan);
        }
    }
}

impl Row<'_> {
    pub fn ctid(&self) -> pg_sys::ItemPointerData {
        // SAFETY: the row stays while the scan is on it.
        unsafe { (*self.1).t_self }
    }

    /// The transaction that wrote it.
    pub fn xmin(&self) -> u32 {
        // SAFETY: the row stays in its buffer while the scan is on it.
        unsafe { pg_sys::submodules::htup::HeapTupleHeaderGetXmin((*self.1).t_data) }.into_inner()
    }

    /// # Safety
    /// The relation must have a column of that number. Numbers begin at 1.
    pub unsafe fn get(&self, number: usize) -> Option<Datum> {
        // SAFETY: the caller's promise.
        unsafe {
            pgrx::heap_getattr_raw(self.1, NonZeroUsize::new(number)?, (*self.0.as_ptr()).rd_att)
        }
    }
}
