//! What the present transaction allows.

use pgrx::pg_sys;

use super::error::{Error, Result};

unsafe extern "C" {
    /// Declared here to avoid pgrx's error guard, which costs more than an ID.
    /// It only reads a field, so it cannot raise.
    safe fn IsInParallelMode() -> bool;
}

/// The checks of `nextval()`. On a standby every transaction is read-only.
#[inline(always)]
pub fn require_writable(function: &'static str) -> Result<()> {
    // SAFETY: a flag that only this process's main thread writes.
    if unsafe { pg_sys::XactReadOnly } {
        return Err(Error::ReadOnly { function });
    }
    if IsInParallelMode() {
        return Err(Error::ParallelMode { function });
    }
    Ok(())
}

pub fn in_recovery() -> bool {
    // SAFETY: callable in any process that is attached to shared memory.
    unsafe { pg_sys::RecoveryInProgress() }
}
