//! Subtransactions: to catch an error, to undo what others' code did, and to let go of locks.

use std::ptr::null;

use pgrx::pg_sys;

use crate::pg::sys::error::{self, Caught};

/// Runs `work`, and keeps what it did if `keeps` says so. It catches no cancel.
pub fn run<T>(work: impl FnOnce() -> T, keeps: impl FnOnce(&T) -> bool) -> Result<T, Caught> {
    error::assert_not_sealed();
    // SAFETY: this is the protocol of PL/pgSQL's exception blocks, which also work in their caller's
    // memory. Wrappers lend their resources to closures, so what the rollback releases is out of reach.
    let outcome = unsafe {
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(null());
        pg_sys::CurrentMemoryContext = memory;
        let outcome = error::catch(work);
        if outcome.as_ref().is_ok_and(keeps) {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner);
        outcome
    };
    outcome.map_err(|error| if error.is("57014") { error.raise() } else { error })
}

/// Runs `work`, and undoes it.
pub fn tried<T>(work: impl FnOnce() -> T) -> Result<T, Caught> {
    run(work, |_| false)
}

/// As [`tried`], but passes errors on.
pub fn undone<T>(work: impl FnOnce() -> T) -> T {
    tried(work).unwrap_or_else(|error| error.raise())
}
