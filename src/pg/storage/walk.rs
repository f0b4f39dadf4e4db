//! Filling and verifying a copy. Both walk a *range* of the table's pages beside the copies of its
//! rows, under one snapshot. They lock and change no row of the table.

use std::cmp::Ordering;
use std::ptr::null_mut;

use pgrx::pg_sys::ForkNumber::MAIN_FORKNUM;
use pgrx::pg_sys::ScanDirection::ForwardScanDirection;
use pgrx::pg_sys::{self, Datum, Oid, ScanOptions};

use super::access::{self, Slot, table_am};
use super::copy::{Pair, TableCopy};
use crate::pg::catalog::Relation;
use crate::pg::sys::{guarded, memory, wait};
use crate::pg::xact::{Mode, lock, snapshot};

guarded! {
    fn datum_image_eq(a: Datum, b: Datum, is_by_value: bool, length: i32) -> bool;
}

pub const RANGE_PAGES: u32 = 32;
/// A writer may be waiting for the fill's transaction, so that copies little more than this.
const MAX_BYTES: usize = 2 << 20;
const BATCH_ROWS: usize = 256;

pub enum Filled {
    Wholly,
    /// The range has more than one transaction takes.
    Partly,
    /// A row is left, which this transaction may yet fail to delete.
    Awaiting(u32),
}

pub fn page_count(table: Oid) -> u32 {
    let count = |open: &Relation| match open.class().relkind as u8 {
        // SAFETY: the relation is open, and a table has a file.
        b'r' => unsafe { pg_sys::RelationGetNumberOfBlocksInFork(open.as_ptr(), MAIN_FORKNUM) },
        _ => 0,
    };
    Relation::try_with(table, Mode::AccessShare, count).unwrap_or(0)
}

/// Waits for a fill of that page to commit.
pub(super) fn await_fill(copy: Oid, page: u32) {
    lock::await_page(copy, page / RANGE_PAGES);
}

/// Copies the rows of a range that have no copy yet. `None` if the copy is of no more use.
pub fn fill(copy: TableCopy, range: u32) -> Option<Filled> {
    // SAFETY: the pair fits, and the walk lends a row of the table.
    copy.with(Mode::RowExclusive, |pair| unsafe {
        // This is the last lock, so that the fill waits for nobody while writers wait for it.
        lock::page(copy.id, range);
        let mut now = pg_sys::SnapshotData {
            snapshot_type: pg_sys::SnapshotType::SNAPSHOT_DIRTY,
            ..Default::default()
        };
        let (mut batch, mut outcome, mut bytes) = (Batch::default(), Filled::Wholly, 0);
        let is_in_step = walk(pair, range, false, |row, copied| {
            if copied.is_some()
                || !table_am!(pair.table, tuple_satisfies_snapshot(pair.table, row, &mut now))
            {
                return true;
            }
            if now.xmax != pg_sys::InvalidTransactionId {
                outcome = Filled::Awaiting(now.xmax.into_inner());
            } else {
                bytes += batch.add(pair, row);
            }
            bytes <= MAX_BYTES
        });
        batch.write(pair);
        if bytes > MAX_BYTES { Some(Filled::Partly) } else { is_in_step.then_some(outcome) }
    })?
}

/// Whether a range and its copies are equal. The last range reaches to the end of the table.
pub fn verify(copy: TableCopy, range: u32, is_last: bool) -> bool {
    // SAFETY: the pair fits, the walk lends a row and its copy, and only values of one type are compared.
    let verify = |pair: &Pair| unsafe {
        let columns = pair.columns().1;
        let (values, nulls) = access::arrays(access::slot(pair.copy, false));
        walk(pair, range, is_last, |row, copied| {
            let Some((copies, missing)) = copied.map(|slot| access::values(slot)) else {
                return false;
            };
            pair.widen(row, values, nulls);
            let is_equal = |place: usize| match &columns[place] {
                column if column.attbyval => values[place] == copies[place],
                column => datum_image_eq(values[place], copies[place], false, column.attlen.into()),
            };
            *nulls == *missing
                && (0..columns.len() - 1).all(|place| nulls[place] || is_equal(place))
        })
    };
    copy.with(Mode::AccessShare, verify) == Some(true)
}

/// Visits each row, with its copy if it has one. It returns false as soon as `visit` does, or a copy
/// has no row.
///
/// # Safety
/// The pair must fit, and `visit` must keep neither slot.
unsafe fn walk(
    pair: &Pair,
    range: u32,
    is_last: bool,
    mut visit: impl FnMut(Slot, Option<Slot>) -> bool,
) -> bool {
    let first = range * RANGE_PAGES;
    let last = if is_last { access::LAST_PAGE } else { first + (RANGE_PAGES - 1) };
    let ends = [access::ctid(first, 1), access::ctid(last, u16::MAX)];
    let (table, flags) =
        (pair.table, ScanOptions::SO_TYPE_TIDRANGESCAN | ScanOptions::SO_ALLOW_PAGEMODE);
    // SAFETY: each slot is for its relation, and the last column of a copy is a ctid.
    snapshot::with_latest(|snapshot| unsafe {
        let [row, copied] = [table, pair.copy].map(|relation| access::slot(relation, true));
        let original = || {
            let last = *access::values(copied).0.last().expect("a copy has a column");
            access::parts(last.cast_mut_ptr::<pg_sys::ItemPointerData>().read())
        };
        let [mut low, mut high] = ends;
        let rows = table_am!(table, scan_begin(table, snapshot, 0, null_mut(), null_mut(), flags));
        table_am!(table, scan_set_tidrange(rows, &mut low, &mut high));
        let is_in_step = pair.scan(ends, snapshot, copied, |next_copy| {
            let mut has_copy = next_copy();
            while table_am!(table, scan_getnextslot_tidrange(rows, ForwardScanDirection, row)) {
                wait::check_for_interrupts();
                match has_copy.then(|| original().cmp(&access::parts((*row).tts_tid))) {
                    Some(Ordering::Equal) if visit(row, Some(copied)) => has_copy = next_copy(),
                    Some(Ordering::Greater) | None if visit(row, None) => {}
                    _ => return false,
                }
            }
            !has_copy
        });
        [row, copied].into_iter().for_each(|slot| access::clear(slot));
        table_am!(table, scan_end(rows));
        is_in_step
    })
}

/// Rows that are written together, which takes less WAL. The fill comes before any twin.
#[derive(Default)]
struct Batch {
    slots: Vec<Slot>,
    originals: Vec<pg_sys::ItemPointerData>,
}

impl Batch {
    /// Returns the bytes of the row's values of variable length.
    ///
    /// # Safety
    /// As for [`Pair::widen`].
    unsafe fn add(&mut self, pair: &Pair, row: Slot) -> usize {
        // SAFETY: the caller's promise. Only a value of a varlena column is measured.
        unsafe {
            if self.slots.len() == self.originals.len() {
                self.slots.push(access::slot(pair.copy, false));
            }
            let slot = self.slots[self.originals.len()];
            access::store(slot, |values, nulls| pair.widen(row, values, nulls));
            self.originals.push((*row).tts_tid);
            if self.originals.len() == BATCH_ROWS {
                self.write(pair);
            }
            let (values, nulls) = access::values(row);
            let columns = pair.columns().0.iter().zip(values).zip(nulls);
            let varying = columns
                .filter(|((it, _), is_null)| it.attlen == -1 && !it.attisdropped && !**is_null);
            varying.map(|((_, value), _)| pg_sys::toast_datum_size(*value)).sum()
        }
    }

    fn write(&mut self, pair: &Pair) {
        let (copy, slots, count) =
            (pair.copy, self.slots.as_mut_ptr(), self.originals.len() as i32);
        // SAFETY: that many slots hold rows for the copy. What the insertion allocates, it does not keep.
        snapshot::with_latest(|_| unsafe {
            let command = pg_sys::GetCurrentCommandId(true);
            memory::scratch(|| {
                table_am!(copy, multi_insert(copy, slots, count, command, 0, null_mut()))
            });
            for (&slot, original) in self.slots.iter().zip(self.originals.drain(..)) {
                pair.index_by_ctid(slot, original);
            }
        });
    }
}
