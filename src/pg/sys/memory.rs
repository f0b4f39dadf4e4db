//! Memory contexts.
//!
//! A wrapper never calls its caller's closure in a context of its own. So what safe code allocates
//! lasts as long as the context that its entry point was called in, and lifetimes can rely on that.

use std::ffi::CStr;

use pgrx::pg_sys::{self, MemoryContext};

use super::local::Override;

/// # Safety
/// `parent` must be a live context.
pub(super) unsafe fn create(parent: MemoryContext, name: &'static CStr) -> MemoryContext {
    let (first, most) = (pg_sys::ALLOCSET_DEFAULT_INITSIZE, pg_sys::ALLOCSET_DEFAULT_MAXSIZE);
    // SAFETY: the name is static, as PostgreSQL demands, and the caller vouches for the parent.
    unsafe {
        pg_sys::AllocSetContextCreateInternal(parent, name.as_ptr(), 0, first as _, most as _)
    }
}

/// Frees all that `work` has allocated. After an error, that goes with the present context.
///
/// # Safety
/// Nothing that `work` allocates in the current context may be used after it.
pub(in crate::pg) unsafe fn scratch<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the new context is current only during `work`, whose allocations are dead by its end.
    unsafe {
        let own = create(pg_sys::CurrentMemoryContext, c"snowflake_id scratch");
        let current = Override::new(&raw mut pg_sys::CurrentMemoryContext, own);
        let result = work();
        drop(current);
        pg_sys::MemoryContextDelete(own);
        result
    }
}
