//! Our types as results of entry points.
//!
//! A single row is formed here, not by pgrx's `TableIterator`. That one takes about
//! 1,100 ns for a row, ten times the whole of `snowflake_parse`, and it cannot
//! serve a catalog that declares fewer columns.

use std::fmt;

use pgrx::callconv::{BoxRet, FcInfo};
use pgrx::datum::{Interval, TimestampWithTimeZone};
use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{IntoDatum, impl_sql_translatable};

use crate::error::{Error, printable};
use crate::id::time::{POSTGRES_EPOCH, UnixMillis};
use crate::id::{Id, WorkerId};
use crate::pg::call::site::Site;

/// What an entry point returns. In one, `?` raises the error at once. pgrx would
/// raise a returned error by `panic!`, whose hook adds a backtrace to the detail.
pub type Result<T, E = Raised> = std::result::Result<T, E>;

pub enum Raised {}

impl<E: Into<Error>> From<E> for Raised {
    fn from(error: E) -> Self {
        error.into().raise()
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, _: &mut fmt::Formatter) -> fmt::Result {
        match *self {}
    }
}

/// A span of time, as an `interval`.
pub struct Millis(pub i64);

/// Any text, made valid in the database's encoding.
pub struct Printable(pub String);

/// Text that is valid in every encoding, and needs no heap.
pub struct Ascii(pub crate::id::encoding::Text);

/// Returns each type as the SQL type of `$sql`, by way of `$convert`.
macro_rules! returned_as {
    ($($type:ty => $sql:ty: |$value:pat_param| $convert:expr;)+) => {$(
        impl IntoDatum for $type {
            #[inline]
            fn into_datum(self) -> Option<Datum> {
                let $value = self;
                $convert.into_datum()
            }

            fn type_oid() -> Oid {
                <$sql>::type_oid()
            }
        }

        // SAFETY: the datum is of the SQL type that is stated for it.
        unsafe impl BoxRet for $type {
            #[inline]
            unsafe fn box_into<'a>(self, call: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
                // SAFETY: as above.
                unsafe { call.return_raw_datum(self.into_datum().expect("it is not null")) }
            }
        }
    )+};
}

returned_as! {
    Id => i64: |id| id.get();
    WorkerId => i32: |worker| worker.0.cast_signed();
    UnixMillis => TimestampWithTimeZone: |time| time.since(POSTGRES_EPOCH) * 1000;
    Millis => Interval: |Millis(span)| Interval::from_micros(span.saturating_mul(1000));
    Printable => String: |Printable(text)| printable(&text);
    Ascii => String: |Ascii(text)| text.as_slice();
}

impl_sql_translatable!(WorkerId, "integer");
impl_sql_translatable!(Ascii, "text");

/// One value of a [`Row`], with its SQL type.
#[derive(Clone, Copy)]
pub struct Column(Oid, Option<Datum>);

#[inline]
pub fn column<T: IntoDatum>(value: T) -> Column {
    Column(T::type_oid(), value.into_datum())
}

/// The values of a function's OUT parameters.
pub struct Row(pg_sys::HeapTupleHeader);

impl Row {
    /// Takes as many of `columns` as the function's declaration has. That of an
    /// earlier release lacks the last ones.
    #[inline]
    pub fn new<const N: usize>(site: Site, columns: [Column; N]) -> Self {
        let declared = site.row_type();
        let fits = declared.types.len() <= N
            && declared.types.iter().zip(&columns).all(|(wanted, given)| *wanted == given.0);
        assert!(fits, "the SQL declaration has other columns than this library");

        let mut nulls = columns.map(|column| column.1.is_none());
        let mut values = columns.map(|column| column.1.unwrap_or(Datum::null()));
        // SAFETY: each declared column has a value of its type. None is toasted,
        // so the tuple's header can serve as the row's datum.
        unsafe {
            let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
            Self((*pg_sys::heap_form_tuple(declared.descriptor, values, nulls)).t_data)
        }
    }
}

// SAFETY: the row was formed for this function's declaration.
unsafe impl BoxRet for Row {
    #[inline]
    unsafe fn box_into<'a>(self, call: &mut FcInfo<'a>) -> pgrx::datum::Datum<'a> {
        // SAFETY: as above.
        unsafe { call.return_raw_datum(self.0.into()) }
    }
}

impl_sql_translatable!(Row, "record");
