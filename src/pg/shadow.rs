//! Copies integer columns to their *shadows*, which are `bigint` columns of the same table.
//!
//! The pairs are read from check constraints that compare the two. So they follow a rename and a
//! restore, and nothing is ever written but what the table itself demands.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null_mut;
use std::rc::Rc;

use pgrx::callconv::{Arg, ArgAbi, BoxRet, FcInfo};
use pgrx::itemptr::{item_pointer_get_block_number, item_pointer_set_all};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid, TM_Result};
use pgrx::{heap_getattr_raw, impl_sql_translatable};

use super::catalog::relation::Relation;
use super::catalog::{self, types};
use super::fmgr::site::Site;
use super::nodes::tree::Tree;
use super::spi::{self, StoredTree};
use super::sys::wait;

/// Every object of a widening has this in its name.
pub const PREFIX: &str = "snowflake_widen_";
/// The start of the name of `CHECK (shadow IS NOT DISTINCT FROM original)`.
pub const PROOF: &str = "snowflake_widen_equal_";

/// Whether a column is named as a shadow is.
pub fn is_shadow(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(is_number)
}

/// Whether a check or an index is named as a proof or a twin is. The prefix alone does not tell, since
/// PostgreSQL names both after their table.
pub fn is_proof_or_twin(name: &str) -> bool {
    match name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('_')) {
        Some(("equal", number) | (number, "not_null")) => is_number(number),
        Some((id, sum)) => is_number(id) && sum.len() == 8 && u32::from_str_radix(sum, 16).is_ok(),
        None => false,
    }
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

#[derive(Clone, Copy, PartialEq)]
pub struct Pair {
    original: i16,
    shadow: i16,
    original_type: Oid,
}

impl Pair {
    /// `None` unless the check reads a shadow, and then an integer column.
    pub fn of(table: Oid, check: &StoredTree) -> Option<Self> {
        let [shadow, original] =
            check.read().iter().flat_map(Tree::columns).collect::<Vec<_>>()[..]
        else {
            return None;
        };
        (shadow > 0 && original > 0 && is_shadow(&catalog::column_name(table, shadow)?))
            .then_some(())?;
        let (shadow_type, original_type) =
            (catalog::column_type(table, shadow)?.oid, catalog::column_type(table, original)?.oid);
        let is_integer = types::is_small_integer(original_type) || original_type == pg_sys::INT8OID;
        (shadow_type == pg_sys::INT8OID && is_integer).then_some(Self {
            original,
            shadow,
            original_type,
        })
    }

    pub fn original(self) -> i16 {
        self.original
    }

    pub fn shadow(self) -> i16 {
        self.shadow
    }

    fn widened(self, value: Datum) -> Datum {
        Datum::from(match self.original_type {
            pg_sys::INT2OID => i64::from(value.value() as i16),
            pg_sys::INT4OID => i64::from(value.value() as i32),
            _ => value.value() as i64,
        })
    }
}

/// # Safety
/// The relation must be open.
unsafe fn pairs(relation: pg_sys::Relation) -> Vec<Pair> {
    // SAFETY: the descriptor has that many checks. They are copied before any lookup can replace it.
    let checks: Vec<_> = unsafe {
        let Some(constraints) = (*(*relation).rd_att).constr.as_ref() else { return Vec::new() };
        let all =
            (0..usize::from(constraints.num_check)).map(|place| &*constraints.check.add(place));
        let ours = all
            .filter(|check| CStr::from_ptr(check.ccname).to_bytes().starts_with(PROOF.as_bytes()));
        ours.map(|check| StoredTree(CStr::from_ptr(check.ccbin).into())).collect()
    };
    // SAFETY: the caller's promise.
    checks.iter().filter_map(|check| Pair::of(unsafe { (*relation).rd_id }, check)).collect()
}

/// The call of a trigger. As a parameter of an entry point, it takes no SQL argument.
pub struct Trigger<'a>(FunctionCallInfo, Site<'a>);

/// What a trigger returns.
pub struct NewRow<'a>(pg_sys::HeapTuple, PhantomData<Site<'a>>);

impl<'a> Trigger<'a> {
    /// The new row, with its shadows filled. `None` unless it fires before a row's INSERT or UPDATE.
    pub fn fill(self) -> Option<NewRow<'a>> {
        // SAFETY: a trigger's data has the open table and the rows of its event. The table is locked,
        // so the pairs hold for as long as the call site lasts.
        unsafe {
            let data = &*crate::pg::nodes::node::cast::<pg_sys::TriggerData>((*self.0).context)?;
            let timing =
                data.tg_event & (pg_sys::TRIGGER_EVENT_TIMINGMASK | pg_sys::TRIGGER_EVENT_ROW);
            let mut row = match data.tg_event & pg_sys::TRIGGER_EVENT_OPMASK {
                _ if timing != pg_sys::TRIGGER_EVENT_BEFORE | pg_sys::TRIGGER_EVENT_ROW => {
                    return None;
                }
                pg_sys::TRIGGER_EVENT_INSERT => data.tg_trigtuple,
                pg_sys::TRIGGER_EVENT_UPDATE => data.tg_newtuple,
                _ => return None,
            };
            let found: Result<Rc<[Pair]>, ()> =
                self.1.cached(&[], || Ok(pairs(data.tg_relation).into()));
            let shape = (*data.tg_relation).rd_att;
            for pair in found.ok()?.iter() {
                let value = heap_getattr_raw(row, (pair.original as usize).try_into().ok()?, shape);
                let (mut number, mut wide) =
                    (pair.shadow.into(), pair.widened(value.unwrap_or(Datum::null())));
                row = pg_sys::heap_modify_tuple_by_cols(
                    row,
                    shape,
                    1,
                    &raw mut number,
                    &raw mut wide,
                    &mut value.is_none(),
                );
            }
            Some(NewRow(row, PhantomData))
        }
    }
}

// SAFETY: it reads no argument, and lives as long as the call.
unsafe impl<'a> ArgAbi<'a> for Trigger<'a> {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        // SAFETY: pgrx passes the running call.
        unsafe {
            let call = arg.unbox_unchecked();
            Self(call, Site::of(call))
        }
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

// SAFETY: a trigger returns the address of a row of its table.
unsafe impl BoxRet for NewRow<'_> {
    unsafe fn box_into<'a>(self, call: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: as above.
        unsafe { call.return_raw_datum(self.0.into()) }
    }
}

impl_sql_translatable!(Trigger<'_>, arg_only = "internal");
impl_sql_translatable!(NewRow<'_>, "trigger");

pub fn page_count(table: &Relation) -> u32 {
    assert_heap(table);
    // SAFETY: it has storage.
    unsafe {
        pg_sys::RelationGetNumberOfBlocksInFork(table.as_ptr(), pg_sys::ForkNumber::MAIN_FORKNUM)
    }
}

/// Fills the shadows of old rows, and returns the first page that it has not done. It asks `goes_on`
/// before each page, and tells `skipped` of each page with a row that another transaction has locked.
///
/// It writes below the executor, so no trigger fires and no constraint is checked, and it never
/// waits for a row. The table must be locked against DDL.
pub fn fill(
    table: &Relation,
    pages: Range<u32>,
    goes_on: impl Fn() -> bool,
    mut skipped: impl FnMut(u32),
) -> u32 {
    assert_heap(table);
    let Some(last) = pages.clone().next_back() else { return pages.end };
    // SAFETY: this is how the executor updates a row. Each slot has the table's columns, and the
    // new row's values stay in the old one's buffer until it is written. After an error, the abort
    // releases all of it.
    spi::at_one_moment(|| unsafe {
        let (relation, snapshot) = (table.as_ptr(), pg_sys::GetActiveSnapshot());
        let (pairs, state) = (pairs(relation), pg_sys::CreateExecutorState());
        let mut target = pg_sys::ResultRelInfo::default();
        pg_sys::InitResultRelInfo(&mut target, relation, 0, null_mut(), 0);
        pg_sys::ExecOpenIndices(&mut target, false);
        let [old, new] = [(); 2].map(|()| pg_sys::table_slot_create(relation, null_mut()));

        let [mut from, mut to] = [pg_sys::ItemPointerData::default(); 2];
        item_pointer_set_all(&mut from, pages.start, 1);
        item_pointer_set_all(&mut to, last, u16::MAX);
        let scan = pg_sys::table_beginscan_tidrange(relation, snapshot, &mut from, &mut to);
        let (mut page, mut next) = (pages.start, pages.end);
        while pg_sys::table_scan_getnextslot_tidrange(
            scan,
            pg_sys::ScanDirection::ForwardScanDirection,
            old,
        ) {
            wait::check_for_interrupts();
            let previous =
                std::mem::replace(&mut page, item_pointer_get_block_number(&(*old).tts_tid));
            if page != previous && !goes_on() {
                next = page;
                break;
            }
            if !fill_row(&mut target, state, &pairs, old, new) {
                skipped(page);
            }
        }
        pg_sys::table_endscan(scan);
        [old, new].into_iter().for_each(|slot| pg_sys::ExecDropSingleTupleTableSlot(slot));
        pg_sys::ExecCloseIndices(&mut target);
        pg_sys::FreeExecutorState(state);
        next
    })
}

/// False if the row must be tried again.
///
/// # Safety
/// As in [`fill`]. `old` must hold a row of the target, and `new` must be another of its slots.
unsafe fn fill_row(
    target: &mut pg_sys::ResultRelInfo,
    state: *mut pg_sys::EState,
    pairs: &[Pair],
    old: *mut pg_sys::TupleTableSlot,
    new: *mut pg_sys::TupleTableSlot,
) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        pg_sys::slot_getallattrs(old);
        let (values, nulls, count) =
            ((*old).tts_values, (*old).tts_isnull, (*old).tts_nvalid as usize);
        let get = |number: i16| {
            (!*nulls.add(number as usize - 1)).then(|| *values.add(number as usize - 1))
        };
        let wanted = |pair: &Pair| get(pair.original).map(|value| pair.widened(value));
        if pairs.iter().all(|pair| wanted(pair) == get(pair.shadow)) {
            return true;
        }

        let (relation, place) = (target.ri_RelationDesc, &raw mut (*old).tts_tid);
        let (snapshot, command) = (pg_sys::GetActiveSnapshot(), pg_sys::GetCurrentCommandId(true));
        let (mut mode, mut failure) =
            (pg_sys::LockTupleMode::LockTupleNoKeyExclusive, Default::default());
        let skip = pg_sys::LockWaitPolicy::LockWaitSkip;
        match pg_sys::table_tuple_lock(
            relation,
            place,
            snapshot,
            new,
            command,
            mode,
            skip,
            0,
            &mut failure,
        ) {
            TM_Result::TM_Ok => {}
            // A newer version has been through the trigger.
            TM_Result::TM_Updated | TM_Result::TM_Deleted => return true,
            _ => return false,
        }

        pg_sys::ExecClearTuple(new);
        (*new).tts_values.copy_from(values, count);
        (*new).tts_isnull.copy_from(nulls, count);
        for pair in pairs {
            (*new)
                .tts_values
                .add(pair.shadow as usize - 1)
                .write(wanted(pair).unwrap_or(Datum::null()));
            (*new).tts_isnull.add(pair.shadow as usize - 1).write(wanted(pair).is_none());
        }
        pg_sys::ExecStoreVirtualTuple(new);
        let mut indexes = Default::default();
        let outcome = pg_sys::table_tuple_update(
            relation,
            place,
            new,
            command,
            snapshot,
            null_mut(),
            true,
            &mut failure,
            &mut mode,
            &mut indexes,
        );
        assert_eq!(outcome, TM_Result::TM_Ok, "the row is locked");

        #[cfg(any(feature = "pg14", feature = "pg15"))]
        if indexes {
            pg_sys::ExecInsertIndexTuples(target, new, state, false, false, null_mut(), null_mut());
        }
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        if indexes != pg_sys::TU_UpdateIndexes::TU_None {
            let only_summaries = indexes == pg_sys::TU_UpdateIndexes::TU_Summarizing;
            pg_sys::ExecInsertIndexTuples(
                target,
                new,
                state,
                false,
                false,
                null_mut(),
                null_mut(),
                only_summaries,
            );
        }
        if let Some(context) = (*state).es_per_tuple_exprcontext.as_ref() {
            pg_sys::MemoryContextReset(context.ecxt_per_tuple_memory);
        }
        true
    }
}

fn assert_heap(table: &Relation) {
    let class = table.class();
    let is_heap =
        class.relkind as u8 == pg_sys::RELKIND_RELATION && class.relam == pg_sys::HEAP_TABLE_AM_OID;
    assert!(is_heap && !class.relispartition, "only an ordinary heap table has shadows");
}
