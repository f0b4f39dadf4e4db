//! A *twin* is the index of a copy that will take the place of one of the table's.
//!
//! It is never unique: the table enforces that, and the copy can hold a key twice within a statement.
//! Its name has its original's OID and file, so it counts for nothing once that is dropped or rebuilt.

use std::cell::Cell;
use std::ptr::null_mut;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, CreateExecutorState, Datum, IndexInfo, IndexStateFlagsAction, Oid};

use super::access::{self, CatalogRow, Slot};
use super::copy::{Pair, TableCopy};
use super::utility;
use crate::pg::catalog::{self, Relation};
use crate::pg::nodes::node::oids;
use crate::pg::sys::error::guard;
use crate::pg::sys::{guarded, text};
use crate::pg::xact::{Mode, guc, role, snapshot, subtransaction};

guarded! {
    fn index_concurrently_build(table: Oid, index: Oid);
    fn validate_index(table: Oid, index: Oid, snapshot: pg_sys::Snapshot);
}

#[derive(Clone, Copy, PartialEq)]
pub struct Twin {
    pub id: Oid,
    /// `None` if it is gone, or has been rebuilt.
    pub original: Option<Oid>,
    pub is_valid: bool,
    is_ready: bool,
}

fn name_for(original: Oid) -> Option<String> {
    Some(format!("snowflake_twin_{}_{}", original.to_u32(), access::file_of(original)?))
}

pub fn indexes_of(table: Oid) -> Vec<Oid> {
    // SAFETY: the relation is open, and the list is one of OIDs.
    let read = |open: &Relation| unsafe { oids(pg_sys::RelationGetIndexList(open.as_ptr())) };
    Relation::try_with(table, Mode::AccessShare, read).unwrap_or_default()
}

impl Twin {
    pub fn all(copy: TableCopy) -> Vec<Self> {
        let read = |id: Oid| {
            let (name, state) = (catalog::name_of(id), CatalogRow::of_index(id)?.form);
            let original =
                name.split('_').nth(2).and_then(|number| number.parse::<u32>().ok()).map(Oid::from);
            let original = original.filter(|original| name_for(*original).as_ref() == Some(&name));
            Some(Self { id, original, is_valid: state.indisvalid, is_ready: state.indisready })
        };
        indexes_of(copy.id).into_iter().filter(|id| *id != copy.by_ctid).filter_map(read).collect()
    }

    /// Adds an empty one, which writers leave alone. Call it as the owner, with the writers locked out.
    pub fn create(copy: TableCopy, original: Oid) {
        // SAFETY: it returns a C string for an index that exists.
        let definition = unsafe { text::from_c(pg_sys::pg_get_indexdef_string(original)) };
        let name = name_for(original).expect("the index is locked");
        let id = utility::define_index(copy.id, &definition.unwrap_or_default(), &name, true);
        let row = CatalogRow::of_index(id).expect("it has been made");
        (row.form.indisvalid, row.form.indisready) = (false, false);
        // SAFETY: the index is new, and has not been built.
        snapshot::with_latest(|_| unsafe {
            row.save();
            pg_sys::CommandCounterIncrement();
        });
    }

    /// The first pass of CREATE INDEX CONCURRENTLY. No update of a copy is HOT, so it need wait for nobody.
    pub fn build(self, copy: TableCopy) {
        // SAFETY: both functions open and lock what they need. A second build raises an error.
        reporting(copy, |_| unsafe { index_concurrently_build(copy.id, self.id) });
    }

    /// The second pass, for when all writers have ended that began before the first was committed.
    pub fn validate(self, copy: TableCopy) {
        // SAFETY: as above.
        reporting(copy, |snapshot| unsafe {
            validate_index(copy.id, self.id, snapshot);
            pg_sys::index_set_state_flags(self.id, IndexStateFlagsAction::INDEX_CREATE_SET_VALID);
        });
    }
}

/// Shows `work` in `pg_stat_progress_create_index`.
fn reporting(copy: TableCopy, work: impl FnOnce(pg_sys::Snapshot)) {
    let command = pg_sys::ProgressCommandType::PROGRESS_COMMAND_CREATE_INDEX;
    // SAFETY: they only write this backend's entry. After an error, the abort ends the command.
    unsafe {
        pg_sys::pgstat_progress_start_command(command, copy.table);
        snapshot::with_latest(work);
        pg_sys::pgstat_progress_end_command();
    }
}

/// It is made at its first use, since that runs the owner's code too.
type Info = Cell<*mut IndexInfo>;

/// Keeps the twins up for one statement, in whose memory context it is made.
pub(super) struct Writer {
    twins: Vec<(Oid, Info)>,
    executor: *mut pg_sys::EState,
    /// It is set only if a twin has an expression.
    search_path: Option<String>,
}

impl Writer {
    pub fn new(copy: TableCopy, search_path: String) -> Self {
        let twins =
            Twin::all(copy).into_iter().filter(|twin| twin.is_ready && twin.original.is_some());
        let twins: Vec<_> = twins.map(|twin| (twin.id, Cell::new(null_mut()))).collect();
        // SAFETY: the row is one of pg_index, which has no column that was added later.
        let has_code = |row: CatalogRow<_>| unsafe {
            let has = |column| !pg_sys::heap_attisnull(row.tuple, column as _, null_mut());
            has(pg_sys::Anum_pg_index_indexprs) || has(pg_sys::Anum_pg_index_indpred)
        };
        let has_code = twins.iter().any(|(id, _)| CatalogRow::of_index(*id).is_some_and(has_code));
        // SAFETY: it goes with the present memory context.
        let executor = twins.first().map_or(null_mut(), |_| unsafe { CreateExecutorState() });
        Self { twins, executor, search_path: has_code.then_some(search_path) }
    }

    /// Returns false if a twin has refused the row. The subtransaction writes no row, so it takes no
    /// transaction ID.
    ///
    /// # Safety
    /// `wide` must hold a row that has just been written to the copy.
    pub unsafe fn insert(&self, pair: &Pair, wide: Slot) -> bool {
        // SAFETY: the caller's promise.
        let all = || unsafe {
            for (id, info) in &self.twins {
                Relation::with(*id, Mode::RowExclusive, |it| self.insert_one(pair, it, info, wide));
            }
        };
        // A writer must neither lend its rights to the owner's code, nor choose what that code calls.
        let as_owner = || match &self.search_path {
            // SAFETY: the copy is open.
            Some(path) => role::restricted(unsafe { (*(*pair.copy).rd_rel).relowner }, || {
                guc::with(&[(c"search_path", path)], all)
            }),
            None => all(),
        };
        self.twins.is_empty() || subtransaction::run(as_owner, |()| true).is_ok()
    }

    /// # Safety
    /// As for `insert`. The twin must be open, and `info` be its own.
    unsafe fn insert_one(&self, pair: &Pair, twin: &Relation, info: &Info, wide: Slot) {
        const KEYS: usize = pg_sys::INDEX_MAX_KEYS as usize;
        let (mut values, mut nulls) = ([Datum::null(); KEYS], [false; KEYS]);
        // SAFETY: the caller's promise. The index is closed after each row, so its AM keeps nothing.
        unsafe {
            let (executor, twin) = (&mut *self.executor, twin.as_ptr());
            if info.get().is_null() {
                let new = PgMemoryContexts::For(executor.es_query_cxt)
                    .switch_to(|_| pg_sys::BuildIndexInfo(twin));
                (*new).ii_PredicateState = pg_sys::ExecPrepareQual((*new).ii_Predicate, executor);
                info.set(new);
            }
            if executor.es_per_tuple_exprcontext.is_null() {
                pg_sys::MakePerTupleExprContext(executor);
            }
            let (info, context) = (&mut *info.get(), executor.es_per_tuple_exprcontext);
            pg_sys::MemoryContextReset((*context).ecxt_per_tuple_memory);
            (*context).ecxt_scantuple = wide;
            (info.ii_Context, info.ii_AmCache) = (pg_sys::CurrentMemoryContext, null_mut());

            let predicate = info.ii_PredicateState;
            let test = predicate.as_ref().and_then(|state| state.evalfunc);
            let verdict = test.map(|test| guard(|| test(predicate, context, &mut false)));
            if verdict.is_none_or(|verdict| verdict.value() as u8 != 0) {
                let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
                let (at, check) = (&mut (*wide).tts_tid, pg_sys::IndexUniqueCheck::UNIQUE_CHECK_NO);
                pg_sys::FormIndexDatum(info, wide, executor, values, nulls);
                pg_sys::index_insert(twin, values, nulls, at, pair.copy, check, false, info);
                #[cfg(any(feature = "pg17", feature = "pg18"))]
                pg_sys::index_insert_cleanup(twin, info);
            }
        }
    }
}
