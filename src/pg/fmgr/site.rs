//! What a function keeps between calls from one place in a statement.
//!
//! pgrx's `pg_func_extra` is unsafe, since it trusts its caller for the type of
//! what is kept. This keeps the type with the value.

use crate::pg::sys::from_call;
use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::ptr::null_mut;

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, FunctionCallInfo};

/// What hangs from `fn_extra`.
#[derive(Default)]
struct Kept {
    value: RefCell<Option<Cached>>,
    row_type: OnceCell<RowType>,
}

/// The function's OUT parameters.
pub(super) struct RowType {
    /// Blessed.
    pub descriptor: pg_sys::TupleDesc,
    pub types: Vec<pg_sys::Oid>,
}

/// A value, and the argument that it was made from.
struct Cached(Vec<u8>, Box<dyn Any>);

/// A call site. As a parameter of an entry point, it takes no SQL argument.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    fcinfo: FunctionCallInfo,
    kept: &'a Kept,
}

impl<'a> Site<'a> {
    /// # Safety
    /// `fcinfo` must be that of the running call, and the result must not outlive it.
    #[inline]
    pub(in crate::pg) unsafe fn of(fcinfo: FunctionCallInfo) -> Self {
        // SAFETY: in a function that returns no set, only this sets `fn_extra`, to
        // a value that lives as long as `flinfo`.
        unsafe {
            let flinfo = &mut *(*fcinfo).flinfo;
            assert!(!flinfo.fn_retset, "a set-returning function has its own use for fn_extra");
            if flinfo.fn_extra.is_null() {
                let mut context = PgMemoryContexts::For(flinfo.fn_mcxt);
                flinfo.fn_extra = context.leak_and_drop_on_delete(Kept::default()).cast();
            }
            Self { fcinfo, kept: &*flinfo.fn_extra.cast() }
        }
    }

    /// What `make` returned here, for as long as `key` stays the same. The key is
    /// compared on each call because even a parameter can change under one call
    /// site, as it does in PL/pgSQL.
    #[inline]
    pub fn cached<T: Clone + 'static, E>(
        self,
        key: &[u8],
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(Cached(kept_key, value)) = &*self.kept.value.borrow()
            && kept_key.len() == key.len()
            && (key.is_empty() || kept_key == key)
            && let Some(value) = value.downcast_ref::<T>()
        {
            return Ok(value.clone());
        }
        let value = make()?;
        self.kept.value.replace(Some(Cached(key.to_vec(), Box::new(value.clone()))));
        Ok(value)
    }

    #[inline]
    pub(super) fn row_type(self) -> &'a RowType {
        // SAFETY: the descriptor is made in the call site's memory context, and is
        // used only if the function returns a row.
        self.kept.row_type.get_or_init(|| unsafe {
            PgMemoryContexts::For((*(*self.fcinfo).flinfo).fn_mcxt).switch_to(|_| {
                let mut descriptor = null_mut();
                let class = pg_sys::get_call_result_type(self.fcinfo, null_mut(), &mut descriptor);
                assert_eq!(class, pg_sys::TypeFuncClass::TYPEFUNC_COMPOSITE);
                let numbers = 1..=(*descriptor).natts;
                let types = numbers.map(|n| pg_sys::SPI_gettypeid(descriptor, n)).collect();
                RowType { descriptor: pg_sys::BlessTupleDesc(descriptor), types }
            })
        })
    }
}

// SAFETY: it lives as long as the call.
from_call!(unsafe<'a> Site<'a>, |call| Self::of(call));
pgrx::impl_sql_translatable!(Site<'_>, arg_only = "internal");
