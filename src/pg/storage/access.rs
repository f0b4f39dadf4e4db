//! What C has as macros and inline functions for tables, slots and catalog rows.

use std::ptr::null_mut;

use pgrx::itemptr::{item_pointer_get_both, item_pointer_set_all};
use pgrx::pg_sys::LockTupleMode::LockTupleExclusive;
use pgrx::pg_sys::TM_Result::TM_Ok;
use pgrx::pg_sys::submodules::htup::HeapTupleHeaderGetXmin;
use pgrx::pg_sys::{self, Datum, HeapTuple, ItemPointerData, Oid, Relation, SysCacheIdentifier};

use crate::pg::catalog::relation;
use crate::pg::xact::Mode;

pub type Slot = *mut pg_sys::TupleTableSlot;

pub const HEAP: Oid = Oid::from_u32(2);
pub const LAST_PAGE: u32 = u32::MAX - 1;

/// Sees all that is committed or ours, at any isolation level, and takes no predicate lock.
pub const SELF: pg_sys::Snapshot = &raw mut pg_sys::SnapshotSelfData;

/// Calls a method of a relation's table AM.
macro_rules! table_am {
    ($relation:expr, $method:ident($($argument:expr),*)) => {{
        let method = (*(*$relation).rd_tableam).$method.expect("the heap has this method");
        $crate::pg::sys::error::guard(|| method($($argument),*))
    }};
}
pub(super) use table_am;

pub fn ctid(page: u32, line: u16) -> ItemPointerData {
    let mut place = ItemPointerData::default();
    item_pointer_set_all(&mut place, page, line);
    place
}

/// Its page and its line, which sort as it does.
pub fn parts(place: ItemPointerData) -> (u32, u16) {
    item_pointer_get_both(place)
}

/// # Safety
/// The descriptor must stay as it is while the result is in use.
pub unsafe fn columns<'a>(shape: pg_sys::TupleDesc) -> &'a mut [pg_sys::FormData_pg_attribute] {
    // SAFETY: it has that many. From PostgreSQL 18 on, they come after as many compact ones.
    unsafe {
        let count = (*shape).natts as usize;
        #[cfg(feature = "pg18")]
        let first = (*shape).compact_attrs.as_mut_ptr().add(count).cast();
        #[cfg(not(feature = "pg18"))]
        let first = (*shape).attrs.as_mut_ptr();
        std::slice::from_raw_parts_mut(first, count)
    }
}

/// A slot that pins no descriptor, so it needs no more cleaning up than [`clear`].
///
/// # Safety
/// The relation must be an open heap.
pub unsafe fn slot(relation: Relation, is_for_reading: bool) -> Slot {
    // SAFETY: both kinds of slot take heap tuples.
    unsafe {
        let kind = match is_for_reading {
            true => &raw const pg_sys::TTSOpsBufferHeapTuple,
            false => &raw const pg_sys::TTSOpsHeapTuple,
        };
        let shape = pg_sys::CreateTupleDescCopyConstr((*relation).rd_att);
        pg_sys::MakeSingleTupleTableSlot(shape, kind)
    }
}

/// # Safety
/// The slot must be live.
pub unsafe fn clear(slot: Slot) {
    // SAFETY: every slot has this method, which only frees and unpins.
    unsafe { (*(*slot).tts_ops).clear.expect("a slot can be cleared")(slot) }
}

/// The arrays of a slot's values and NULLs, whatever is in them.
///
/// # Safety
/// The slot must stay as it is while the result is in use.
pub unsafe fn arrays<'a>(slot: Slot) -> (&'a mut [Datum], &'a mut [bool]) {
    // SAFETY: both have an entry for each column.
    unsafe {
        let count = (*(*slot).tts_tupleDescriptor).natts as usize;
        let values = std::slice::from_raw_parts_mut((*slot).tts_values, count);
        (values, std::slice::from_raw_parts_mut((*slot).tts_isnull, count))
    }
}

/// All of a row, with the values of columns that were added after it.
///
/// # Safety
/// As for [`arrays`], and the slot must hold a row.
pub unsafe fn values<'a>(slot: Slot) -> (&'a [Datum], &'a [bool]) {
    // SAFETY: the caller's promise.
    unsafe {
        let count = (*(*slot).tts_tupleDescriptor).natts;
        if i32::from((*slot).tts_nvalid) < count {
            pg_sys::slot_getsomeattrs_int(slot, count);
        }
        let (values, nulls) = arrays(slot);
        (values, nulls)
    }
}

/// Puts a new row into a slot for writing. `fill` gets its values and its NULLs.
///
/// # Safety
/// `fill` must set each column, to NULL or to a value of its type. The slot must be cleared before
/// the present memory context goes.
pub unsafe fn store(slot: Slot, fill: impl FnOnce(&mut [Datum], &mut [bool])) {
    // SAFETY: the caller's promise.
    unsafe {
        clear(slot);
        let (values, nulls) = arrays(slot);
        fill(values, nulls);
        let shape = (*slot).tts_tupleDescriptor;
        let row = pg_sys::heap_form_tuple(shape, values.as_mut_ptr(), nulls.as_mut_ptr());
        pg_sys::ExecStoreHeapTuple(row, slot, true);
    }
}

/// # Safety
/// The slot must hold a row of a heap.
pub unsafe fn tuple(slot: Slot) -> HeapTuple {
    // SAFETY: each kind of slot for heap tuples begins with this one.
    unsafe { (*slot.cast::<pg_sys::HeapTupleTableSlot>()).tuple }
}

/// A row version that this transaction is about to end. Each way says whether it has.
pub struct Version(Relation, Slot, pg_sys::CommandId);

impl Version {
    /// # Safety
    /// The slot must hold a row of that heap, and both must stay as they are until the result is used.
    pub unsafe fn of(heap: Relation, row: Slot) -> Self {
        // SAFETY: a row has a command ID if it is ours.
        unsafe {
            let (header, current) = ((*tuple(row)).t_data, pg_sys::GetCurrentCommandId(false));
            let is_ours =
                pg_sys::TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header));
            // No command can end a row that it has made, and a transaction has only so many.
            if is_ours && pg_sys::HeapTupleHeaderGetCmin(header) >= current {
                pg_sys::CommandCounterIncrement();
            }
            Self(heap, row, pg_sys::GetCurrentCommandId(true))
        }
    }

    pub fn delete(self, has_moved: bool) -> bool {
        let (Self(heap, row, cid), why) = (self, &mut Default::default());
        // SAFETY: the promise of `of`.
        let outcome = unsafe {
            let (at, none) = (&mut { (*row).tts_tid }, null_mut());
            table_am!(heap, tuple_delete(heap, at, cid, SELF, none, true, why, has_moved))
        };
        outcome == TM_Ok
    }

    /// The heap has no keys. Only a lock can mark a key's change, which FOR KEY SHARE must not pass.
    ///
    /// # Safety
    /// `new` must hold a row for the heap.
    pub unsafe fn update(self, new: Slot, is_new_key: bool) -> bool {
        let (Self(heap, row, cid), why) = (self, &mut Default::default());
        // SAFETY: the caller's promise, and that of `of`.
        unsafe {
            let (at, none) = (&mut { (*row).tts_tid }, null_mut());
            let (mode, wait) = (&mut { LockTupleExclusive }, pg_sys::LockWaitPolicy::LockWaitBlock);
            if is_new_key {
                table_am!(heap, tuple_lock(heap, at, SELF, row, cid, *mode, wait, 0, why));
            }
            // A copy's ctid column changes, so the update is never HOT.
            let hot = &mut Default::default();
            table_am!(heap, tuple_update(heap, at, new, cid, SELF, none, true, why, mode, hot))
                == TM_Ok
        }
    }
}

/// A copy of a row of a catalog, for [`CatalogRow::save`].
pub struct CatalogRow<'a, Form> {
    catalog: Oid,
    pub tuple: HeapTuple,
    pub form: &'a mut Form,
}

impl CatalogRow<'_, pg_sys::FormData_pg_class> {
    pub fn of_relation(relation: Oid) -> Option<Self> {
        // SAFETY: that is the form of this cache's rows.
        unsafe { Self::find(pg_sys::RelationRelationId, SysCacheIdentifier::RELOID, relation) }
    }
}

impl CatalogRow<'_, pg_sys::FormData_pg_index> {
    pub fn of_index(index: Oid) -> Option<Self> {
        // SAFETY: as above.
        unsafe { Self::find(pg_sys::IndexRelationId, SysCacheIdentifier::INDEXRELID, index) }
    }
}

impl<Form> CatalogRow<'_, Form> {
    /// # Safety
    /// The cache must be one of that catalog, by OID, whose rows begin with `Form`.
    unsafe fn find(catalog: Oid, cache: SysCacheIdentifier::Type, key: Oid) -> Option<Self> {
        let none = Datum::null();
        // SAFETY: the caller's promise. The copy is in the present memory context.
        unsafe {
            let tuple = pg_sys::SearchSysCacheCopy(cache as _, key.into(), none, none, none);
            let form = pg_sys::heap_tuple_get_struct::<Form>(tuple).as_mut()?;
            Some(Self { catalog, tuple, form })
        }
    }

    /// # Safety
    /// The row must be true of its object, which must be locked exclusively or be new.
    pub unsafe fn save(self) {
        // SAFETY: the tuple is a copy of a row of that catalog.
        relation::Relation::with(self.catalog, Mode::RowExclusive, |catalog| unsafe {
            pg_sys::CatalogTupleUpdate(catalog.as_ptr(), &raw mut (*self.tuple).t_self, self.tuple);
        });
    }
}

/// The number of the file that a relation has now.
pub fn file_of(relation: Oid) -> Option<u32> {
    CatalogRow::of_relation(relation).map(|row| row.form.relfilenode.to_u32())
}
