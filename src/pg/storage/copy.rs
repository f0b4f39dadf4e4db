//! Making a copy, and what its trigger and its fill both do with it.

use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use pgrx::pg_sys::DependencyType::DEPENDENCY_INTERNAL;
use pgrx::pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO;
use pgrx::pg_sys::ScanDirection::ForwardScanDirection;
use pgrx::pg_sys::{self, Datum, INT8OID, ItemPointerData, Oid, Relation, SysCacheIdentifier};

use super::access::{self, CatalogRow, HEAP, SELF, Slot, table_am};
use super::{hidden, utility};
use crate::pg::catalog::{self, Relation as Open, types};
use crate::pg::sys::{guarded, text};
use crate::pg::xact::{Mode, lock, snapshot, transaction};

guarded! {
    fn NewHeapCreateToastTable(table: Oid, options: Datum, mode: pg_sys::LOCKMODE, old: Oid);
}

/// The name of a copy's last column.
pub(super) const CTID: &CStr = c"snowflake_id ctid";
/// The *marker* is a row of NULLs for this ctid, which no row has. It says that a write was missed.
const MARKER: (u32, u16) = (access::LAST_PAGE, u16::MAX);

/// What the arguments of a table's trigger say. No user can change those.
#[derive(Clone, Copy, PartialEq)]
pub struct TableCopy {
    pub table: Oid,
    pub id: Oid,
    pub(super) by_ctid: Oid,
    /// The table's file. In another, the rows have other ctids.
    file: u32,
}

/// A copy that has missed no write, as far as its rows and its columns show.
pub struct Condition {
    pub widened: Vec<i16>,
    /// All older transactions' rows are frozen.
    pub frozen_before: u64,
}

impl TableCopy {
    /// Call it with the table's writers locked out. Its indexes' expressions will run under `search_path`.
    pub fn create(table: Oid, widened: &[i16], search_path: &str) {
        // SAFETY: the new descriptor has one more column than the table's, and each is set.
        let create = |open: &Open| unsafe {
            let (class, own) = (open.class(), (*open.as_ptr()).rd_att);
            let last = (*own).natts as i16 + 1;
            let shape = pg_sys::CreateTemplateTupleDesc(last.into());
            for (number, column) in (1..).zip(access::columns(own)) {
                pg_sys::TupleDescCopyEntry(shape, number, own, number);
                let is_plain = !column.attisdropped && column.attstorage == PLAIN;
                if widened.contains(&number) {
                    let name = column.attname.data.as_ptr();
                    pg_sys::TupleDescInitEntry(shape, number, name, INT8OID, -1, 0);
                } else if is_plain && pg_sys::get_typstorage(column.atttypid) != PLAIN {
                    // Values that were stored before SET STORAGE PLAIN may not fit a page.
                    access::columns(shape)[number as usize - 1].attstorage = b'm' as _;
                }
            }
            pg_sys::TupleDescInitEntry(shape, last, CTID.as_ptr(), pg_sys::TIDOID, -1, 0);

            let id = hidden::create("copy", table, shape, Some((class, options(table))));
            let toast_options = options(class.reltoastrelid);
            NewHeapCreateToastTable(id, toast_options, Mode::AccessExclusive as _, table);
            let index = format!("CREATE INDEX ON copy (\"{}\")", CTID.to_string_lossy());
            let name = format!("snowflake_ctid_{}", table.to_u32());
            let by_ctid = utility::define_index(id, &index, &name, false);
            Self { table, id, by_ctid, file: class.relfilenode.to_u32() }
                .create_trigger(search_path);
        };
        snapshot::with_latest(|_| Open::with(table, Mode::ShareRowExclusive, create));
    }

    fn create_trigger(self, search_path: &str) {
        let numbers = [self.id.to_u32(), self.by_ctid.to_u32(), self.file].map(|it| it.to_string());
        let arguments: Vec<CString> =
            numbers.iter().map(String::as_str).chain([search_path]).map(text::encode).collect();
        let events =
            pg_sys::TRIGGER_TYPE_INSERT | pg_sys::TRIGGER_TYPE_UPDATE | pg_sys::TRIGGER_TYPE_DELETE;
        // SAFETY: the statement and its strings outlive the call, which copies what it keeps.
        unsafe {
            let mut statement = pg_sys::CreateTrigStmt {
                type_: pg_sys::NodeTag::T_CreateTrigStmt,
                trigname: c"snowflake_mirror".as_ptr().cast_mut(),
                row: true,
                timing: pg_sys::TRIGGER_TYPE_AFTER as _,
                events: events as _,
                args: arguments.iter().fold(null_mut(), |list, text| {
                    pg_sys::lappend(list, pg_sys::makeString(text.as_ptr().cast_mut()).cast())
                }),
                ..Default::default()
            };
            let (new, table, no) = (&raw mut statement, self.table, Oid::INVALID);
            let (function, when) =
                (hidden::anchor().expect("it exists"), pg_sys::TRIGGER_FIRES_ALWAYS as _);
            #[rustfmt::skip]
            let trigger = pg_sys::CreateTriggerFiringOn(
                new, null(), table, no, no, no, function, no, null_mut(), true, false, when,
            );
            let copy = catalog::address(catalog::RELATIONS, self.id);
            pg_sys::recordDependencyOn(&trigger, &copy, DEPENDENCY_INTERNAL);
            pg_sys::CommandCounterIncrement();
        }
    }

    pub fn of(table: Oid) -> Option<Self> {
        let function = hidden::anchor()?;
        // SAFETY: the descriptor has that many triggers, and nothing here can invalidate it.
        let find = |open: &Open| unsafe {
            let all = (*open.as_ptr()).trigdesc.as_ref()?;
            let all = std::slice::from_raw_parts(all.triggers, all.numtriggers as usize);
            all.iter().filter(|it| it.tgfoid == function).find_map(|it| Self::named_by(table, it))
        };
        Open::try_with(table, Mode::AccessShare, find)?
    }

    /// `None` for a trigger that a user has made.
    ///
    /// # Safety
    /// The trigger must be one from the relation cache.
    pub(super) unsafe fn named_by(table: Oid, trigger: &pg_sys::Trigger) -> Option<Self> {
        if !trigger.tgisinternal || trigger.tgnargs != 4 {
            return None;
        }
        // SAFETY: it has four arguments, which are C strings.
        let text = |place| unsafe { CStr::from_ptr(*trigger.tgargs.add(place)) }.to_str().ok();
        let number = |place| text(place)?.parse::<u32>().ok();
        Some(Self { table, id: number(0)?.into(), by_ctid: number(1)?.into(), file: number(2)? })
    }

    /// `None` if the copy is of no more use.
    pub fn condition(self) -> Option<Condition> {
        // SAFETY: both relations are open, and `fits` has shown that the copy has each of the table's columns.
        self.with(Mode::AccessShare, |pair| unsafe {
            let (own, copies) = pair.columns();
            let (class, copy) = (*(*pair.table).rd_rel, *(*pair.copy).rd_rel);
            let pairs = own.iter().zip(copies);
            let looks = |it: &pg_sys::FormData_pg_attribute| (it.attname.data, it.attcollation);
            let is_alike = pairs.clone().all(|(a, b)| looks(a) == looks(b));
            let widened = (1..).zip(pairs).filter(|(_, (a, b))| a.atttypid != b.atttypid);
            let widened = widened.map(|(number, _)| number).collect();
            let frozen_before = transaction::with_epoch(copy.relfrozenxid, transaction::next_xid());
            let is_fit =
                is_alike && class.reltablespace == copy.reltablespace && !pair.has_marker();
            is_fit.then_some(Condition { widened, frozen_before })
        })?
    }

    /// Has the next script begin again.
    pub fn spoil(self) {
        self.with(Mode::RowExclusive, Pair::mark);
    }

    /// `None` if something is gone, or the table's rows no longer fit the copy.
    pub(super) fn with<T>(self, mode: Mode, work: impl FnOnce(&Pair) -> T) -> Option<T> {
        // SAFETY: the table is open.
        let open = |table: &Open| unsafe {
            self.beside(table.as_ptr(), mode, |pair| self.fits(pair).then(|| work(pair)))?
        };
        Open::try_with(self.table, Mode::AccessShare, open)?
    }

    /// A writer's lock on the copy stays to the end of its transaction, for a twin's build to wait on.
    ///
    /// # Safety
    /// `table` must be the copy's table, and be open.
    pub(super) unsafe fn beside<T>(
        self,
        table: Relation,
        mode: Mode,
        work: impl FnOnce(&Pair) -> T,
    ) -> Option<T> {
        if mode == Mode::RowExclusive {
            lock::relation_for_writer(self.id);
        }
        Open::try_with(self.id, mode, |copy| {
            let pair = |by_ctid: &Open| {
                work(&Pair { table, copy: copy.as_ptr(), by_ctid: by_ctid.as_ptr() })
            };
            (copy.class().relam == HEAP).then(|| Open::try_with(self.by_ctid, mode, pair))?
        })?
    }

    /// Whether a row of the table can be written to the copy.
    pub(super) fn fits(self, pair: &Pair) -> bool {
        // SAFETY: both relations are open.
        let (class, copy) = unsafe { (&*(*pair.table).rd_rel, &*(*pair.copy).rd_rel) };
        let may_hold = |own, wide| own == wide || types::is_small_integer(own) && wide == INT8OID;
        let is_same = (class.relfilenode.to_u32(), class.relowner) == (self.file, copy.relowner);
        is_same && pair.has_columns(may_hold)
    }
}

const PLAIN: std::ffi::c_char = b'p' as _;

/// A relation's `reloptions`, or 0.
pub(super) fn options(relation: Oid) -> Datum {
    let (cache, column) = (SysCacheIdentifier::RELOID as _, pg_sys::Anum_pg_class_reloptions as _);
    let mut is_null = true;
    // SAFETY: the row is one of that cache's.
    let read = |it: CatalogRow<_>| unsafe {
        pg_sys::SysCacheGetAttr(cache, it.tuple, column, &mut is_null)
    };
    CatalogRow::of_relation(relation).map(read).filter(|_| !is_null).unwrap_or(Datum::null())
}

/// A table, its copy, and the copy's index on its last column. All are open.
pub(super) struct Pair {
    pub table: Relation,
    pub copy: Relation,
    by_ctid: Relation,
}

type Columns<'a> = &'a [pg_sys::FormData_pg_attribute];

impl Pair {
    pub fn columns(&self) -> (Columns<'_>, Columns<'_>) {
        // SAFETY: both are locked, so an invalidation keeps their descriptors.
        unsafe { (access::columns((*self.table).rd_att), access::columns((*self.copy).rd_att)) }
    }

    pub fn has_columns(&self, may_hold: impl Fn(Oid, Oid) -> bool) -> bool {
        let (own, copies) = self.columns();
        copies.len() == own.len() + 1
            && own.iter().zip(copies).all(|(a, b)| {
                (a.attisdropped, a.atttypmod) == (b.attisdropped, b.atttypmod)
                    && may_hold(a.atttypid, b.atttypid)
            })
    }

    /// Sets the values that the copy holds for a row. They point into `row`.
    ///
    /// # Safety
    /// The pair must fit, `row` must hold a row of the table, and the arrays must be the copy's.
    pub unsafe fn widen(&self, row: Slot, values: &mut [Datum], nulls: &mut [bool]) {
        // SAFETY: the caller's promise.
        let ((given, missing), (own, copies)) = (unsafe { access::values(row) }, self.columns());
        for (place, column) in own.iter().enumerate() {
            values[place] = match (column.attlen, copies[place].attlen) {
                (2, 8) => i64::from(given[place].value() as i16).into(),
                (4, 8) => i64::from(given[place].value() as i32).into(),
                _ => given[place],
            };
            nulls[place] = missing[place] || column.attisdropped;
        }
        // SAFETY: as above.
        (values[own.len()], nulls[own.len()]) = (unsafe { &raw mut (*row).tts_tid }.into(), false);
    }

    /// # Safety
    /// `wide` must hold a row that has just been written to the copy.
    pub unsafe fn index_by_ctid(&self, wide: Slot, mut original: ItemPointerData) {
        let (index, key) = (self.by_ctid, &mut Datum::from(&raw mut original));
        // SAFETY: the index has one column, and a B-tree needs no IndexInfo.
        unsafe {
            let (at, check) = (&raw mut (*wide).tts_tid, UNIQUE_CHECK_NO);
            pg_sys::index_insert(index, key, &mut false, at, self.copy, check, false, null_mut());
        }
    }

    /// Lends out a scan of the copies of some rows, in the order of their ctids. Each call of it puts
    /// the next into `slot`, or returns false.
    ///
    /// # Safety
    /// The snapshot must be live, and the slot must be one for reading the copy.
    pub unsafe fn scan<T>(
        &self,
        mut ends: [ItemPointerData; 2],
        snapshot: pg_sys::Snapshot,
        slot: Slot,
        work: impl FnOnce(&dyn Fn() -> bool) -> T,
    ) -> T {
        let tests = [
            (pg_sys::BTGreaterEqualStrategyNumber, pg_sys::F_TIDGE),
            (pg_sys::BTLessEqualStrategyNumber, pg_sys::F_TIDLE),
        ];
        let mut keys = [pg_sys::ScanKeyData::default(); 2];
        // SAFETY: the caller's promise. The keys and their values outlive the scan.
        unsafe {
            for ((key, end), (strategy, function)) in keys.iter_mut().zip(&mut ends).zip(tests) {
                let end = std::ptr::from_mut(end).into();
                pg_sys::ScanKeyInit(key, 1, strategy as _, function.into(), end);
            }
            #[cfg(feature = "pg18")]
            let scan = pg_sys::index_beginscan(self.copy, self.by_ctid, snapshot, null_mut(), 2, 0);
            #[cfg(not(feature = "pg18"))]
            let scan = pg_sys::index_beginscan(self.copy, self.by_ctid, snapshot, 2, 0);
            pg_sys::index_rescan(scan, keys.as_mut_ptr(), 2, null_mut(), 0);
            let result = work(&|| pg_sys::index_getnext_slot(scan, ForwardScanDirection, slot));
            pg_sys::index_endscan(scan);
            result
        }
    }

    fn has_marker(&self) -> bool {
        // SAFETY: the slot is for the copy.
        unsafe {
            let slot = access::slot(self.copy, true);
            let is_found =
                self.scan([access::ctid(MARKER.0, MARKER.1); 2], SELF, slot, |next| next());
            access::clear(slot);
            is_found
        }
    }

    /// The marker commits or aborts with the write that was missed. The pair need not fit.
    pub fn mark(&self) {
        if self.has_marker() {
            return;
        }
        let mut place = access::ctid(MARKER.0, MARKER.1);
        // SAFETY: the copy's last column is a tid, which no DDL can change.
        unsafe {
            let (slot, last) = (access::slot(self.copy, false), self.columns().1.len() - 1);
            access::store(slot, |values, nulls| {
                nulls.fill(true);
                (values[last], nulls[last]) = ((&raw mut place).into(), false);
            });
            self.insert(slot);
            self.index_by_ctid(slot, place);
        }
    }

    /// # Safety
    /// `wide` must hold a new row for the copy.
    pub unsafe fn insert(&self, wide: Slot) {
        // SAFETY: the caller's promise.
        unsafe {
            let command = pg_sys::GetCurrentCommandId(true);
            table_am!(self.copy, tuple_insert(self.copy, wide, command, 0, null_mut()));
        }
    }
}
