//! What SQL functions return, as datums.

use arrayvec::{ArrayString, ArrayVec};
use pgrx::IntoDatum;
use pgrx::datum::Interval;
use pgrx::pg_sys::{self, Datum};
use uuid::Uuid;

use crate::id::encoding::MAX_TEXT_BYTES;
use crate::id::time::UnixMillis;
use crate::id::{Id, WorkerId};
use crate::server::error::printable;

pub const POSTGRES_EPOCH: UnixMillis = UnixMillis(946_684_800_000);

pub trait Value {
    /// `None` is NULL.
    fn into_datum(self) -> Option<Datum>;
}

macro_rules! values {
    ($($type:ty: |$value:pat_param| $convert:expr;)+) => {$(
        impl Value for $type {
            #[inline]
            fn into_datum(self) -> Option<Datum> {
                let $value = self;
                IntoDatum::into_datum($convert)
            }
        }
    )+};
}

/// A span of time, for an `interval`.
pub struct Millis(pub i64);

values! {
    (): |()| 0;
    bool: |value| value;
    i64: |value| value;
    u32: |value| value.cast_signed();
    Id: |id| id.get();
    WorkerId: |worker| worker.0.cast_signed();
    UnixMillis: |time| time.since(POSTGRES_EPOCH) * 1000;
    Millis: |Millis(span)| Interval::from_micros(span.saturating_mul(1000));
    Uuid: |uuid| pgrx::Uuid::from_bytes(uuid.into_bytes());
    String: |text| printable(&text);
    ArrayVec<u8, 16>: |ascii| ascii.as_slice();
    ArrayString<MAX_TEXT_BYTES>: |ascii| ascii.as_str();
}

impl Value for Datum {
    #[inline]
    fn into_datum(self) -> Option<Datum> {
        Some(self)
    }
}

impl<T: Value> Value for Option<T> {
    #[inline]
    fn into_datum(self) -> Option<Datum> {
        self?.into_datum()
    }
}

/// Forms a row of a [`RowType`] from values of the columns' types.
macro_rules! row {
    ($row_type:expr, [$($column:expr),+ $(,)?]) => {
        $row_type.form([$($crate::api::value::Value::into_datum($column)),+])
    };
}
pub(super) use row;

#[derive(Clone, Copy)]
pub struct RowType(pg_sys::TupleDesc);

impl RowType {
    /// # Safety
    /// `descriptor` must be blessed, and outlive the result.
    pub unsafe fn new(descriptor: pg_sys::TupleDesc) -> Self {
        Self(descriptor)
    }

    #[inline]
    pub fn form<const N: usize>(self, columns: [Option<Datum>; N]) -> Datum {
        let mut nulls = columns.map(|column| column.is_none());
        let mut values = columns.map(|column| column.unwrap_or(Datum::null()));
        // SAFETY: the arrays are as long as the row. No column is toasted, so
        // the tuple is its own datum.
        unsafe {
            assert_eq!((*self.0).natts as usize, N, "the SQL declaration has other columns");
            (*pg_sys::heap_form_tuple(self.0, values.as_mut_ptr(), nulls.as_mut_ptr()))
                .t_data
                .into()
        }
    }
}
