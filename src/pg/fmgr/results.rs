//! Results for which pgrx has no type, or a slow one.
//!
//! A single row is formed here, not by pgrx's `TableIterator`. That one takes about
//! 1,100 ns for a row, ten times the whole of `snowflake_parse`.

use std::marker::PhantomData;

use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Datum, Oid};

use super::site::Site;

/// Returns each type as the SQL type of `$sql`, by way of `$convert`.
macro_rules! returned_as {
    ($($type:ty => $sql:ty $(as $name:literal)?: |$value:pat_param| $convert:expr;)+) => {$(
        impl pgrx::IntoDatum for $type {
            fn into_datum(self) -> Option<pgrx::pg_sys::Datum> {
                let $value = self;
                $convert.into_datum()
            }

            fn type_oid() -> pgrx::pg_sys::Oid {
                <$sql>::type_oid()
            }
        }

        // SAFETY: the datum is of the SQL type that is stated for it.
        $crate::pg::fmgr::results::returned_raw!(unsafe $type $(as $name)?, |it| pgrx::IntoDatum::into_datum(it).expect("it is not null"));
    )+};
}
pub(crate) use returned_as;

/// Returns a type as the datum of `$convert`, which the caller promises to suit the function's declaration.
macro_rules! returned_raw {
    (unsafe $type:ty $(as $name:literal)?, |$value:pat_param| $convert:expr) => {
        #[allow(unsafe_code)]
        const _: () = {
            // SAFETY: the caller's promise.
            unsafe impl pgrx::callconv::BoxRet for $type {
                #[inline]
                unsafe fn box_into<'a>(self, call: &mut pgrx::callconv::FcInfo<'a>) -> pgrx::datum::Datum<'a> {
                    let datum = match self { $value => $convert };
                    // SAFETY: the caller's promise.
                    unsafe { call.return_raw_datum(datum) }
                }
            }
            $(pgrx::impl_sql_translatable!($type, $name);)?
        };
    };
}
pub(crate) use returned_raw;

/// One value of a [`Row`], with its SQL type.
#[derive(Clone, Copy)]
pub struct Column<'a>(Oid, Option<Datum>, PhantomData<Site<'a>>);

impl<'a> Site<'a> {
    pub fn column<T: IntoDatum>(self, value: T) -> Column<'a> {
        Column(T::type_oid(), value.into_datum(), PhantomData)
    }
}

/// The values of a function's OUT parameters.
pub struct Row<'a>(pg_sys::HeapTupleHeader, PhantomData<Site<'a>>);

impl<'a> Row<'a> {
    /// `None` if the function is declared with other columns.
    #[inline]
    pub fn new<const N: usize>(site: Site<'a>, columns: [Column<'a>; N]) -> Option<Self> {
        let declared = site.row_type();
        if declared.types != columns.map(|column| column.0) {
            return None;
        }

        let mut nulls = columns.map(|column| column.1.is_none());
        let mut values = columns.map(|column| column.1.unwrap_or(Datum::null()));
        // SAFETY: each declared column has a value of its type. None is toasted,
        // so the tuple's header can serve as the row's datum.
        unsafe {
            let (values, nulls) = (values.as_mut_ptr(), nulls.as_mut_ptr());
            let row = pg_sys::heap_form_tuple(declared.descriptor, values, nulls);
            Some(Self((*row).t_data, PhantomData))
        }
    }
}

// SAFETY: the row was formed for this function's declaration.
returned_raw!(unsafe Row<'_> as "record", |row| row.0.into());
