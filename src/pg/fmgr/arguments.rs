//! Arguments for which pgrx has no type, or a slow one.

use std::marker::PhantomData;

use pgrx::callconv::{Arg, ArgAbi};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use pgrx::{impl_sql_translatable, varlena};

use super::site::Site;
use crate::pg::catalog::Reader;
use crate::pg::spi::Value;
use crate::pg::sys::from_call;

/// Takes each type as an argument of a 64-bit SQL type, by way of `$convert`.
macro_rules! taken_as {
    ($($type:ty => $sql:literal: |$value:ident| $convert:expr;)+) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            // SAFETY: any datum can be read as its 64 bits.
            unsafe impl<'a> pgrx::callconv::ArgAbi<'a> for $type {
                #[inline]
                unsafe fn unbox_arg_unchecked(arg: pgrx::callconv::Arg<'_, 'a>) -> Self {
                    let convert = |$value: i64| $convert;
                    // SAFETY: as above.
                    convert(unsafe { arg.unbox_unchecked() })
                }
            }
            pgrx::impl_sql_translatable!($type, $sql);
        };
    )+};
}
pub(crate) use taken_as;

/// A text or bytea argument that has not been fetched yet. pgrx's `&[u8]` would
/// fetch a toasted gigabyte before its length could be refused.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(Datum, PhantomData<&'a [u8]>);

impl<'a> Bytes<'a> {
    /// `None` if there are more than `limit`.
    #[inline]
    pub fn at_most(self, limit: usize) -> Option<&'a [u8]> {
        // SAFETY: the datum is a varlena that lives as long as the call. So does its detoasted copy,
        // since safe code always runs in the call's memory context.
        let bytes = unsafe {
            let mut value = self.0.cast_mut_ptr::<pg_sys::varlena>();
            if varlena::varatt_is_1b_e(value) || varlena::varatt_is_4b_c(value) {
                if pg_sys::toast_raw_datum_size(self.0) > limit + pg_sys::VARHDRSZ {
                    return None;
                }
                value = pg_sys::pg_detoast_datum_packed(value);
            }
            varlena::varlena_to_byte_slice(value)
        };
        (bytes.len() <= limit).then_some(bytes)
    }
}

// SAFETY: it is declared as text or bytea, which are varlenas.
unsafe impl<'a> ArgAbi<'a> for Bytes<'a> {
    #[inline]
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        // SAFETY: any datum can be read as its 64 bits.
        Self(Datum::from(unsafe { arg.unbox_unchecked::<i64>() }), PhantomData)
    }
}

/// A text or bytea argument at index `N` that only the longer of two SQL forms has.
/// Both forms share one C symbol, and pgrx has no type for a missing argument.
#[derive(Clone, Copy)]
pub struct Optional<'a, const N: usize> {
    pub bytes: Option<Bytes<'a>>,
    /// For keeping what is derived from it.
    pub site: Site<'a>,
}

impl<const N: usize> Optional<'_, N> {
    /// # Safety
    /// As for [`Site::of`]. Argument `N`, if there is one, must be a varlena.
    #[inline]
    unsafe fn of(call: FunctionCallInfo) -> Self {
        // SAFETY: the call has `nargs` arguments.
        unsafe {
            let given = (*call).args.as_slice((*call).nargs as usize).get(N);
            let bytes = given.filter(|arg| !arg.isnull).map(|arg| Bytes(arg.value, PhantomData));
            Self { bytes, site: Site::of(call) }
        }
    }
}

// SAFETY: it lives as long as the call, and the longer form declares text or bytea there.
from_call!(unsafe<'a> Optional<'a, 1>, |call| Self::of(call));
from_call!(unsafe<'a> Optional<'a, 3>, |call| Self::of(call));
impl_sql_translatable!(Bytes<'_>, arg_only = "text");
impl_sql_translatable!(Optional<'_, 1>, arg_only = "text");
impl_sql_translatable!(Optional<'_, 3>, arg_only = "text");

/// A name, a text or an array of texts. It is slow, and for functions that run DDL. `None` if it has
/// over [`MAX_PRINTED_ITEMS`] items or [`MAX_PRINTED_BYTES`] bytes, which are counted before they are copied.
pub struct Printed<T>(pub Option<T>);

pub const MAX_PRINTED_ITEMS: usize = 10_000;
pub const MAX_PRINTED_BYTES: usize = 4 << 20;

// SAFETY: it is read as the type that it is declared to have.
unsafe impl<'a, T: Value> ArgAbi<'a> for Printed<T> {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        let sql_type = arg.raw_oid();
        // SAFETY: any datum can be read as its 64 bits. Its type tells a varlena, and an array.
        unsafe {
            let value = Datum::from(arg.unbox_unchecked::<i64>());
            let count = || {
                let array =
                    pg_sys::pg_detoast_datum(value.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
                pg_sys::ArrayGetNItems((*array).ndim, array.add(1).cast()) as usize
            };
            let is_too_large = pg_sys::get_typlen(sql_type) == -1
                && pg_sys::toast_raw_datum_size(value) > MAX_PRINTED_BYTES
                || sql_type == pg_sys::TEXTARRAYOID && count() > MAX_PRINTED_ITEMS;
            Self((!is_too_large).then(|| T::read(Reader::new(sql_type).read(value))))
        }
    }
}

impl_sql_translatable!(Printed<String>, arg_only = "text");
impl_sql_translatable!(Printed<Vec<Option<String>>>, arg_only = "text[]");
