//! Our types as arguments of entry points.

use std::borrow::Cow;
use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::callconv::{Arg, ArgAbi};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use pgrx::{impl_sql_translatable, varlena};

use crate::error::{Error, Result};
use crate::generator::database_layout;
use crate::id::layout::{BadLayout, Layout};
use crate::id::time::{POSTGRES_EPOCH, UnixMillis};
use crate::id::{Id, layout};
use crate::pg::call::site::Site;

// SAFETY: it is read as the bigint that it is declared to be.
unsafe impl<'a> ArgAbi<'a> for Id {
    #[inline]
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        // SAFETY: as above.
        let value: i64 = unsafe { arg.unbox_unchecked() };
        Id::new(value).unwrap_or_else(|| Error::NegativeId(value).raise())
    }
}

// SAFETY: a timestamptz is a bigint of microseconds.
unsafe impl<'a> ArgAbi<'a> for UnixMillis {
    /// Rounds down. The infinities land outside every layout's years.
    #[inline]
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        // SAFETY: as above.
        POSTGRES_EPOCH.plus(unsafe { arg.unbox_unchecked::<i64>() }.div_euclid(1000))
    }
}

/// A text or bytea argument that has not been fetched yet. pgrx's `&[u8]` would
/// fetch a toasted gigabyte before its length could be refused.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(Datum, PhantomData<&'a [u8]>);

impl<'a> Bytes<'a> {
    /// `None` if there are more than `limit`.
    #[inline]
    pub fn at_most(self, limit: usize) -> Option<&'a [u8]> {
        // SAFETY: the datum is a varlena, and it or its detoasted copy lives as
        // long as the call.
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

/// Text of the database, whatever its encoding. Bytes that are no character become U+FFFD.
#[inline]
pub fn in_utf8(text: &[u8]) -> Cow<'_, str> {
    let (utf8, unknown) = (pg_sys::pg_enc::PG_UTF8 as i32, pg_sys::pg_enc::PG_SQL_ASCII as i32);
    // SAFETY: the result is a C string: the input itself, or a converted copy.
    unsafe {
        if text.is_ascii() || [utf8, unknown].contains(&pg_sys::GetDatabaseEncoding()) {
            return String::from_utf8_lossy(text);
        }
        let terminated = [text, &[0]].concat();
        let converted = pg_sys::pg_server_to_any(terminated.as_ptr().cast(), text.len() as _, utf8);
        CStr::from_ptr(converted).to_string_lossy().into_owned().into()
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
    /// The layout that the argument names or, without one, the database's.
    #[inline]
    pub fn layout(self) -> Result<Layout> {
        let Some(text) = self.bytes else { return self.site.cached(&[], database_layout) };
        let text = text.at_most(layout::MAX_TEXT_BYTES);
        let text = text.ok_or_else(|| Error::BadLayout(BadLayout::too_long()))?;
        self.site.cached(text, || in_utf8(text).parse().map_err(Error::BadLayout))
    }
}

// SAFETY: it reads argument `N` only if there is one, as `Bytes` would.
unsafe impl<'a, const N: usize> ArgAbi<'a> for Optional<'a, N> {
    #[inline]
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        // SAFETY: pgrx passes the running call, which has `nargs` arguments.
        unsafe {
            let fcinfo: FunctionCallInfo = arg.unbox_unchecked();
            let given = (*fcinfo).args.as_slice((*fcinfo).nargs as usize).get(N);
            let bytes = given.filter(|arg| !arg.isnull).map(|arg| Bytes(arg.value, PhantomData));
            Self { bytes, site: Site::of(fcinfo) }
        }
    }

    fn is_virtual_arg() -> bool {
        true
    }
}

impl_sql_translatable!(Id, "bigint");
impl_sql_translatable!(UnixMillis, "timestamptz");
impl_sql_translatable!(Bytes<'_>, arg_only = "text");
impl_sql_translatable!(Optional<'_, 1>, arg_only = "text");
impl_sql_translatable!(Optional<'_, 3>, arg_only = "text");
