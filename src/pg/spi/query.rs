//! Queries with typed arguments and rows.
//!
//! Each sees the latest committed state, at any isolation level. Values pass through their types'
//! text forms, so a column of the wrong type is an error and never a wrong reading of memory.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, Datum, Oid};

use super::connection::Connection;
use crate::pg::Override;
use crate::pg::sys::{text, wait};

/// The text of a `pg_node_tree`. Only a query can make one, so it is safe to read back.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredTree(pub(in crate::pg) CString);

/// One value of a row.
pub enum Field {
    Null,
    Text(String),
    Tree(StoredTree),
    Array(Vec<Field>),
}

/// What a [`Field`] can be read as. NULL gives the type's default, since a catalog function
/// returns NULL for an object that has just been dropped.
pub trait Value {
    fn read(field: Field) -> Self;
}

impl Value for String {
    fn read(field: Field) -> Self {
        if let Field::Text(text) = field { text } else { Self::new() }
    }
}

macro_rules! parsed {
    ($($type:ty),+) => {$(
        impl Value for $type {
            fn read(field: Field) -> Self {
                let Field::Text(text) = field else { return Self::default() };
                text.parse().expect("the query's column has this type")
            }
        }
    )+};
}

parsed!(char, i16, i32, i64, u32, f64);

impl Value for bool {
    fn read(field: Field) -> Self {
        <String as Value>::read(field) == "t"
    }
}

impl Value for Oid {
    fn read(field: Field) -> Self {
        <u32 as Value>::read(field).into()
    }
}

impl Value for Option<StoredTree> {
    fn read(field: Field) -> Self {
        if let Field::Tree(tree) = field { Some(tree) } else { None }
    }
}

impl<T: Value> Value for Option<T> {
    fn read(field: Field) -> Self {
        (!matches!(field, Field::Null)).then(|| T::read(field))
    }
}

impl<T: Value> Value for Vec<T> {
    fn read(field: Field) -> Self {
        if let Field::Array(items) = field {
            items.into_iter().map(T::read).collect()
        } else {
            Self::new()
        }
    }
}

pub trait Record: Sized {
    /// The names that the query's columns must have, if that matters.
    const COLUMNS: &[&str] = &[];
    fn read(next: &mut impl FnMut() -> Field) -> Self;
}

impl<T: Value> Record for T {
    fn read(next: &mut impl FnMut() -> Field) -> Self {
        Value::read(next())
    }
}

impl<A: Value, B: Value> Record for (A, B) {
    fn read(next: &mut impl FnMut() -> Field) -> Self {
        (Value::read(next()), Value::read(next()))
    }
}

/// Declares structures whose fields are the columns of a query, in order and by name.
macro_rules! record {
    ($($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field:ident: $type:ty),+ $(,)?
    })+) => {$(
        $(#[$meta])*
        #[derive(Clone, PartialEq)]
        $visibility struct $name {
            $($(#[$field_meta])* pub $field: $type),+
        }

        impl $crate::pg::spi::Record for $name {
            const COLUMNS: &[&str] = &[$(stringify!($field)),+];

            fn read(next: &mut impl FnMut() -> $crate::pg::spi::Field) -> Self {
                Self { $($field: $crate::pg::spi::Value::read(next())),+ }
            }
        }
    )+};
}
pub(crate) use record;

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
    &[Oid] => OIDARRAYOID: |oids| array(oids.iter().map(|oid| oid.to_u32()));
    &[i16] => INT2ARRAYOID: |numbers| array(numbers.iter());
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
    static PLANS: RefCell<HashMap<(&'static str, Vec<Oid>), pg_sys::SPIPlanPtr>> = RefCell::default();
    static HAS_SNAPSHOT: Cell<bool> = const { Cell::new(false) };
}

/// All queries in `work` see one new snapshot.
pub fn at_one_moment<T>(work: impl FnOnce() -> T) -> T {
    if HAS_SNAPSHOT.get() {
        return work();
    }
    // SAFETY: the flag lasts as long as the thread. After an error, the abort pops the snapshot.
    unsafe {
        let _flag = Override::new(HAS_SNAPSHOT.with(Cell::as_ptr), true);
        pg_sys::PushCopiedSnapshot(pg_sys::GetLatestSnapshot());
        pg_sys::UpdateActiveSnapshotCommandId();
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// For a query of ours, whose plan is kept.
pub fn select<T: Record>(query: &'static str, arguments: &[Argument]) -> Vec<T> {
    let key = (query, arguments.iter().map(|argument| argument.0).collect::<Vec<_>>());
    at_one_moment(|| {
        // SAFETY: SPI is connected, the plan is for these types, and it is never freed.
        Connection::with(|_| unsafe {
            let plan = PLANS.with_borrow(|plans| plans.get(&key).copied()).unwrap_or_else(|| {
                let (query, mut types) = (text::encode(query), key.1.clone());
                let generic = pg_sys::CURSOR_OPT_GENERIC_PLAN as _;
                let plan = pg_sys::SPI_prepare_cursor(
                    query.as_ptr(),
                    types.len() as _,
                    types.as_mut_ptr(),
                    generic,
                );
                pg_sys::SPI_keepplan(plan);
                PLANS.with_borrow_mut(|plans| plans.insert(key.clone(), plan));
                plan
            });
            let mut values: Vec<Datum> = arguments.iter().map(Argument::datum).collect();
            pg_sys::SPI_execute_plan(plan, values.as_mut_ptr(), null(), true, 0);
            rows()
        })
    })
}

/// For a query that is made for the occasion. `around` wraps its planning and execution, but not
/// its parsing, and so can run those as another role.
pub fn select_once<T: Record>(
    query: &str,
    around: impl FnOnce(&dyn Fn() -> Vec<T>) -> Vec<T>,
) -> Vec<T> {
    Connection::with(|spi| {
        let plan = crate::pg::xact::role::without_forced_row_security(|| {
            spi.prepare(&text::encode(query))
        });
        // SAFETY: SPI is connected, and the plan has no parameter.
        let run = || unsafe {
            pg_sys::SPI_execute_plan(plan.as_ptr(), null_mut(), null(), true, 0);
            rows()
        };
        around(&|| at_one_moment(run))
    })
}

/// For a query that is made for the occasion, and may write. It takes a snapshot as a client's would.
pub fn select_freely<T: Record>(query: &str) -> Vec<T> {
    // SAFETY: SPI has just run it.
    run(query, || unsafe { rows() })
}

/// Runs a statement as if the client had sent it.
pub fn execute(statement: &str) {
    run(statement, || ());
}

fn run<T>(statement: &str, result: impl FnOnce() -> T) -> T {
    let statement = text::encode(statement);
    // SAFETY: SPI is connected. Queries inside the statement must take snapshots of their own.
    Connection::with(|_| unsafe {
        let _flag = Override::new(HAS_SNAPSHOT.with(Cell::as_ptr), false);
        assert!(pg_sys::SPI_execute(statement.as_ptr(), false, 0) >= 0, "SPI refused a statement");
        result()
    })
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
        let names = numbers
            .clone()
            .map(|number| CStr::from_ptr(pg_sys::SPI_fname(shape, number)).to_bytes());
        assert!(
            T::COLUMNS.is_empty() || names.eq(T::COLUMNS.iter().map(|name| name.as_bytes())),
            "wanted {:?}",
            T::COLUMNS
        );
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

/// Reads the values of one type.
pub(in crate::pg) struct Reader {
    /// The type, or that of its elements.
    scalar: Oid,
    is_array: bool,
    output: pg_sys::FmgrInfo,
}

impl Reader {
    pub fn new(sql_type: Oid) -> Self {
        let (mut output, mut function) = (pg_sys::FmgrInfo::default(), Oid::INVALID);
        // SAFETY: lookups.
        unsafe {
            let element = pg_sys::get_element_type(sql_type);
            let is_array = element != Oid::INVALID;
            let scalar = if is_array { element } else { sql_type };
            pg_sys::getTypeOutputInfo(scalar, &mut function, &mut false);
            pg_sys::fmgr_info(function, &mut output);
            Self { scalar, is_array, output }
        }
    }

    /// # Safety
    /// `value` must be of the reader's type.
    pub unsafe fn read(&mut self, value: Datum) -> Field {
        let Self { scalar, is_array, output } = self;
        // SAFETY: the caller's promise. An array has that many elements of its type.
        unsafe {
            let mut one = |value| match CStr::from_ptr(pg_sys::OutputFunctionCall(output, value)) {
                text if *scalar == pg_sys::PG_NODE_TREEOID => Field::Tree(StoredTree(text.into())),
                text => Field::Text(text::decode(text.to_bytes())),
            };
            if !*is_array {
                return one(value);
            }
            let array = pg_sys::pg_detoast_datum(value.cast_mut_ptr());
            let items = pg_sys::array_create_iterator(array.cast(), 0, null_mut());
            let (mut item, mut is_null, mut fields) = (Datum::null(), false, Vec::new());
            while pg_sys::array_iterate(items, &mut item, &mut is_null) {
                fields.push(if is_null { Field::Null } else { one(item) });
            }
            Field::Array(fields)
        }
    }
}
