//! Queries with typed arguments and rows.
//!
//! Each sees the latest committed state, at any isolation level. Values pass through their types'
//! text forms, so a column of the wrong type is an error and never a wrong reading of memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, Datum, Oid, SPIPlanPtr};

use super::record::Record;
use crate::pg::catalog::values::Field;
use crate::pg::catalog::{Reader, StoredTree};
use crate::pg::sys::{Override, guarded, text, wait};
use crate::pg::xact::{role, snapshot};

guarded! {
    fn SPI_execute(text: *const c_char, is_read_only: bool, limit: c_long) -> c_int;
    fn SPI_prepare_cursor(text: *const c_char, count: c_int, types: *mut Oid, options: c_int) -> SPIPlanPtr;
    fn SPI_execute_plan(plan: SPIPlanPtr, values: *mut Datum, nulls: *const c_char, is_read_only: bool, limit: c_long) -> c_int;
}

/// A parameter of a query: its type, and its text.
pub struct Argument(Oid, CString);

macro_rules! arguments {
    ($($type:ty => $sql:ident: |$value:ident| $text:expr;)+) => {$(
        impl From<$type> for Argument {
            fn from($value: $type) -> Self {
                Self(pg_sys::$sql, text::encode(&$text))
            }
        }
    )+};
}

arguments! {
    Oid => OIDOID: |oid| oid.to_u32().to_string();
    i64 => INT8OID: |number| number.to_string();
    &str => TEXTOID: |text| *text;
    &String => TEXTOID: |text| text;
    &Vec<Oid> => OIDARRAYOID: |oids| array(oids.iter().map(|oid| oid.to_u32()));
    &[Oid] => OIDARRAYOID: |oids| array(oids.iter().map(|oid| oid.to_u32()));
    &Vec<i16> => INT2ARRAYOID: |numbers| array(numbers.iter());
}

impl From<&StoredTree> for Argument {
    fn from(tree: &StoredTree) -> Self {
        Self(pg_sys::PG_NODE_TREEOID, tree.0.clone())
    }
}

fn array(numbers: impl Iterator<Item: ToString>) -> String {
    format!("{{{}}}", numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(","))
}

thread_local! {
    /// By the query and the types of its arguments.
    static PLANS: RefCell<HashMap<(&'static str, Vec<Oid>), SPIPlanPtr>> = RefCell::default();
    static HAS_SNAPSHOT: Cell<bool> = const { Cell::new(false) };
}

/// All queries in `work` see one new snapshot.
pub fn at_one_moment<T>(work: impl FnOnce() -> T) -> T {
    if HAS_SNAPSHOT.get() {
        return work();
    }
    // SAFETY: the flag lasts as long as the thread.
    let _flag = unsafe { Override::new(HAS_SNAPSHOT.with(Cell::as_ptr), true) };
    snapshot::with_latest(|_| work())
}

/// For a query of ours, whose plan is kept.
pub fn select<T: Record>(query: &'static str, arguments: &[Argument]) -> Vec<T> {
    let key = (query, arguments.iter().map(|argument| argument.0).collect::<Vec<_>>());
    // SAFETY: the plan is for the types of these arguments, and it is never freed.
    at_one_moment(|| unsafe {
        connected(|| {
            let plan = PLANS.with_borrow(|plans| plans.get(&key).copied()).unwrap_or_else(|| {
                let plan = prepare(query, key.1.clone());
                pg_sys::SPI_keepplan(plan);
                PLANS.with_borrow_mut(|plans| plans.insert(key.clone(), plan));
                plan
            });
            let mut values: Vec<Datum> = arguments.iter().map(Argument::datum).collect();
            SPI_execute_plan(plan, values.as_mut_ptr(), null(), true, 0);
            rows()
        })
    })
}

/// For a query whose one argument is an array, and which has no row for an empty one.
pub fn select_for<T: Record>(query: &'static str, ids: &[Oid]) -> Vec<T> {
    if ids.is_empty() { Vec::new() } else { select(query, &[ids.into()]) }
}

/// For a query with one row at most.
pub fn one<T: Record>(query: &'static str, arguments: &[Argument]) -> Option<T> {
    select(query, arguments).pop()
}

/// For a query that is made for the occasion. The caller parses it, and `owner` plans and runs it.
pub fn select_as<T: Record>(owner: Oid, query: &str) -> Vec<T> {
    // SAFETY: the plan has no parameter, and lasts as long as the connection.
    unsafe {
        connected(|| {
            let plan = role::without_forced_row_security(|| prepare(query, Vec::new()));
            let run = || SPI_execute_plan(plan, null_mut(), null(), true, 0);
            at_one_moment(|| role::restricted(owner, run));
            rows()
        })
    }
}

/// For a query that is made for the occasion, and may write. It takes a snapshot as a client's would.
pub fn select_freely<T: Record>(query: &str) -> Vec<T> {
    // SAFETY: the rows are copied out of the connection's memory.
    unsafe {
        connected(|| {
            run(query);
            rows()
        })
    }
}

/// Runs a statement as if the client had sent it.
pub fn execute(statement: &str) {
    // SAFETY: nothing leaves the connection's memory.
    unsafe { connected(|| run(statement)) }
}

/// After an error, the abort disconnects.
///
/// # Safety
/// `work` runs in the connection's memory, which ends with it. It must keep nothing from there.
unsafe fn connected<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: connections may nest, and each ends in the call that made it.
    unsafe {
        pg_sys::SPI_connect();
        let result = work();
        pg_sys::SPI_finish();
        result
    }
}

/// # Safety
/// SPI must be connected.
unsafe fn prepare(query: &str, mut types: Vec<Oid>) -> SPIPlanPtr {
    let (query, options) = (text::encode(query), pg_sys::CURSOR_OPT_GENERIC_PLAN as _);
    // SAFETY: the count is that of the types, and SPI copies them and the text.
    unsafe { SPI_prepare_cursor(query.as_ptr(), types.len() as _, types.as_mut_ptr(), options) }
}

/// # Safety
/// SPI must be connected.
unsafe fn run(statement: &str) {
    let statement = text::encode(statement);
    // With no active snapshot, SPI would give the portal one, which outlasts the statement.
    // SAFETY: the flag lasts as long as the thread. Queries inside the statement must take snapshots
    // of their own.
    snapshot::with_latest(|_| unsafe {
        let _flag = Override::new(HAS_SNAPSHOT.with(Cell::as_ptr), false);
        assert!(SPI_execute(statement.as_ptr(), false, 0) >= 0, "SPI refused a statement");
    });
}

impl Argument {
    fn datum(&self) -> Datum {
        // That type refuses input, and is stored as text.
        let sql_type = if self.0 == pg_sys::PG_NODE_TREEOID { pg_sys::TEXTOID } else { self.0 };
        let (mut function, mut parameter) = (Oid::INVALID, Oid::INVALID);
        // SAFETY: an input function checks its text, and does not change it.
        unsafe {
            pg_sys::getTypeInputInfo(sql_type, &mut function, &mut parameter);
            pg_sys::OidInputFunctionCall(function, self.1.as_ptr().cast_mut(), parameter, -1)
        }
    }
}

/// # Safety
/// SPI must just have run a query.
unsafe fn rows<T: Record>() -> Vec<T> {
    // SAFETY: the table has that many rows, and each has the descriptor's columns.
    unsafe {
        let table = pg_sys::SPI_tuptable.as_ref().expect("a query has a result");
        let (shape, numbers) = (table.tupdesc, 1..=(*table.tupdesc).natts);
        let name = |number| CStr::from_ptr(pg_sys::SPI_fname(shape, number)).to_string_lossy();
        assert!(T::COLUMNS.is_empty() || numbers.clone().map(name).eq(T::COLUMNS.iter().copied()));
        let mut readers: Vec<_> =
            numbers.map(|number| Reader::new(pg_sys::SPI_gettypeid(shape, number))).collect();
        let read = |row: usize| {
            wait::check_for_interrupts();
            let (mut number, mut is_null) = (0, false);
            T::read(&mut || {
                let reader = &mut readers[number];
                number += 1;
                let value =
                    pg_sys::SPI_getbinval(*table.vals.add(row), shape, number as _, &mut is_null);
                if is_null { Field::Null } else { reader.read(value) }
            })
        };
        (0..table.numvals as usize).map(read).collect()
    }
}
