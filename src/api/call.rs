//! One call of a SQL function: its arguments, and what its call site keeps.
//!
//! As in C, the accessors trust the function's declaration: that it is STRICT,
//! and that each argument has the type asked for.

use std::any::Any;
use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use pgrx::{PgMemoryContexts, varlena};
use uuid::Uuid;

use super::value::{POSTGRES_EPOCH, RowType, Value};
use crate::id::Id;
use crate::id::layout::{self, BadLayout, Layout};
use crate::id::time::UnixMillis;
use crate::server::error::{Error, Result};
use crate::server::high_water;

/// Runs `function`, and turns its error or panic into an `ereport`.
///
/// # Safety
/// `fcinfo` must come from the function manager.
#[inline(always)]
pub unsafe fn invoke<T: Value>(
    fcinfo: FunctionCallInfo,
    function: impl FnOnce(Call) -> Result<T>,
) -> Datum {
    // SAFETY: this is the outermost Rust frame, as the guard requires.
    unsafe {
        pg_sys::panic::pgrx_extern_c_guard(move || {
            let result = function(Call(fcinfo, PhantomData)).unwrap_or_else(|error| error.raise());
            result.into_datum().unwrap_or_else(|| pgrx::pg_return_null(fcinfo))
        })
    }
}

/// Valid for the call `'a`.
pub struct Call<'a>(FunctionCallInfo, PhantomData<&'a ()>);

/// What hangs from `fn_extra`: a value, and the argument that it was made from.
#[derive(Default)]
struct Site {
    key: Vec<u8>,
    value: Option<Box<dyn Any>>,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn has_argument(&self, n: usize) -> bool {
        // SAFETY: `invoke` vouches for the pointer.
        n < unsafe { (*self.0).nargs } as usize
    }

    #[inline]
    pub fn bigint(&self, n: usize) -> i64 {
        self.datum(n).value() as i64
    }

    pub fn integer(&self, n: usize) -> i32 {
        self.datum(n).value() as i32
    }

    #[inline]
    pub fn id(&self, n: usize) -> Result<Id> {
        Id::new(self.bigint(n)).ok_or_else(|| Error::NegativeId(self.bigint(n)))
    }

    /// Rounded down. The infinities land outside every layout's years.
    #[inline]
    pub fn time(&self, n: usize) -> UnixMillis {
        POSTGRES_EPOCH.plus(self.bigint(n).div_euclid(1000))
    }

    pub fn uuid(&self, n: usize) -> Uuid {
        // SAFETY: a uuid datum points to 16 bytes.
        Uuid::from_bytes(unsafe { *self.datum(n).cast_mut_ptr() })
    }

    /// A text or bytea argument, or `None` if it is longer than `limit`. A long
    /// toasted value is refused without being fetched.
    #[inline]
    pub fn bytes(&self, n: usize, limit: usize) -> Option<&'a [u8]> {
        let datum = self.datum(n);
        // SAFETY: the datum is a varlena, and it or its detoasted copy lives as
        // long as the call.
        let bytes = unsafe {
            let mut value = datum.cast_mut_ptr::<pg_sys::varlena>();
            if varlena::varatt_is_1b_e(value) || varlena::varatt_is_4b_c(value) {
                if pg_sys::toast_raw_datum_size(datum) > limit + pg_sys::VARHDRSZ {
                    return None;
                }
                value = pg_sys::pg_detoast_datum_packed(value);
            }
            varlena::varlena_to_byte_slice(value)
        };
        (bytes.len() <= limit).then_some(bytes)
    }

    /// The layout in argument `n` or, in the form without one, the database's.
    #[inline]
    pub fn layout(&mut self, n: usize) -> Result<&Layout> {
        self.with_layout(n, |_, layout| layout)
    }

    /// What `make` derives from that layout, once per call site and layout.
    #[inline]
    pub fn with_layout<T: 'static>(
        &mut self,
        n: usize,
        make: impl FnOnce(&Self, Layout) -> T,
    ) -> Result<&T> {
        if !self.has_argument(n) {
            return self.cached(&[], |call| Ok(make(call, high_water::database_layout()?)));
        }
        let text = self.bytes(n, layout::MAX_TEXT_BYTES);
        let text = text.ok_or_else(|| Error::BadLayout(BadLayout::too_long()))?;
        self.cached(text, |call| {
            Ok(make(call, String::from_utf8_lossy(text).parse().map_err(Error::BadLayout)?))
        })
    }

    /// Keeps what `make` returns at this call site, for as long as `key` stays
    /// the same. The key is compared on each call because even a parameter can
    /// change under one call site, as it does in PL/pgSQL.
    #[inline]
    pub fn cached<T: 'static>(
        &mut self,
        key: &[u8],
        make: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<&T> {
        // SAFETY: only this function sets `fn_extra` of a scalar function, to a
        // `Site` that lives as long as `flinfo`.
        let site = unsafe {
            let flinfo = &mut *(*self.0).flinfo;
            if flinfo.fn_extra.is_null() {
                let mut context = PgMemoryContexts::For(flinfo.fn_mcxt);
                flinfo.fn_extra = context.leak_and_drop_on_delete(Site::default()).cast();
            }
            &mut *flinfo.fn_extra.cast::<Site>()
        };
        if site.value.is_none()
            || site.key.len() != key.len()
            || (!key.is_empty() && site.key != key)
        {
            *site = Site { value: Some(Box::new(make(self)?)), key: key.to_vec() };
        }
        let value = site.value.as_ref().and_then(|value| value.downcast_ref());
        Ok(value.expect("a function caches one type"))
    }

    /// The row that the function's OUT parameters declare. Lasts as long as the
    /// call site.
    pub fn row_type(&self) -> RowType {
        let mut descriptor = null_mut();
        // SAFETY: the descriptor is made in the call site's context, and used
        // only if the function returns a row.
        unsafe {
            PgMemoryContexts::For((*(*self.0).flinfo).fn_mcxt).switch_to(|_| {
                let class = pg_sys::get_call_result_type(self.0, null_mut(), &mut descriptor);
                assert_eq!(class, pg_sys::TypeFuncClass::TYPEFUNC_COMPOSITE);
                RowType::new(pg_sys::BlessTupleDesc(descriptor))
            })
        }
    }

    /// For a function that returns a set: its next item, or `None` at the end.
    /// `start` runs on the first call only.
    pub fn next_of<I: Iterator>(
        &mut self,
        start: impl FnOnce(&Self) -> Result<I>,
    ) -> Result<Option<I::Item>> {
        // SAFETY: the value-per-call protocol. `init_MultiFuncCall` raises unless
        // there is a `ReturnSetInfo`, and the iterator lives in its context.
        unsafe {
            if (*(*self.0).flinfo).fn_extra.is_null() {
                let items = start(self)?;
                let state = &mut *pg_sys::init_MultiFuncCall(self.0);
                let mut context = PgMemoryContexts::For(state.multi_call_memory_ctx);
                state.user_fctx = context.leak_and_drop_on_delete(items).cast();
            }
            let state = (*(*self.0).flinfo).fn_extra.cast::<pg_sys::FuncCallContext>();
            let item = (*(*state).user_fctx.cast::<I>()).next();
            let info = &mut *(*self.0).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            if item.is_some() {
                info.isDone = pg_sys::ExprDoneCond::ExprMultipleResult;
            } else {
                info.isDone = pg_sys::ExprDoneCond::ExprEndResult;
                pg_sys::end_MultiFuncCall(self.0, state);
            }
            Ok(item)
        }
    }

    #[inline]
    fn datum(&self, n: usize) -> Datum {
        assert!(self.has_argument(n));
        // SAFETY: there are `nargs` arguments.
        unsafe { (*(*self.0).args.as_ptr().add(n)).value }
    }
}
