//! Safe wrappers of PostgreSQL and of the operating system. They hide what differs between
//! PostgreSQL's versions. Each folder imports only those before it here: `sys`, `shmem`, `xact`,
//! `catalog`, `nodes`, `spi`, `hooks`, `fmgr` and `storage`.
//!
//! An error of PostgreSQL unwinds the Rust stack before the transaction is aborted. It may have
//! left another resource owner in charge, and a second error during the unwinding would abort the
//! process. So no destructor calls into PostgreSQL then: a wrapper lends its resource to a closure
//! and releases it after a normal return, and otherwise the abort does. pgrx's own guards do
//! release in their destructors, which is why `clippy.toml` forbids them.

pub mod catalog;
pub mod fmgr;
pub mod hooks;
pub mod nodes;
pub mod shmem;
pub mod spi;
pub mod storage;
pub mod sys;
pub mod xact;

pub use pgrx::pg_sys::Oid;

/// Gives one of PostgreSQL's variables another value until it is dropped. That is no call, and
/// an error unwinds through here before the abort resets settings.
struct Override<T: Copy> {
    variable: *mut T,
    before: T,
}

impl<T: Copy> Override<T> {
    /// # Safety
    /// `variable` must be a global that only this thread uses, and `value` must be valid for it.
    unsafe fn new(variable: *mut T, value: T) -> Self {
        // SAFETY: the caller's promise.
        Self { variable, before: unsafe { variable.replace(value) } }
    }
}

impl<T: Copy> Drop for Override<T> {
    fn drop(&mut self) {
        // SAFETY: as for `new`.
        unsafe { self.variable.write(self.before) };
    }
}
