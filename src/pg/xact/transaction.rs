//! The present transaction, and the IDs of others. Those have their epoch, so they never wrap.

use pgrx::pg_sys;

use super::lock;

unsafe extern "C" {
    /// Declared here to avoid pgrx's error guard, which costs more than an ID.
    /// It only reads a field, so it cannot raise.
    safe fn IsInParallelMode() -> bool;
}

/// On a standby every transaction is.
#[inline(always)]
pub fn is_read_only() -> bool {
    // SAFETY: a flag that only this process's main thread writes.
    unsafe { pg_sys::XactReadOnly }
}

#[inline(always)]
pub fn is_parallel() -> bool {
    IsInParallelMode()
}

/// Whether each statement has a snapshot of its own.
pub fn is_read_committed() -> bool {
    // SAFETY: a setting's variable.
    unsafe { pg_sys::XactIsoLevel < pg_sys::XACT_REPEATABLE_READ as i32 }
}

pub fn in_recovery() -> bool {
    // SAFETY: callable in any process that is attached to shared memory.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// The ID that the next transaction to write will get.
pub fn next_xid() -> u64 {
    // SAFETY: as above.
    unsafe { pg_sys::ReadNextFullTransactionId() }.value
}

/// Whether a transaction, open or prepared, still holds the lock on its own ID. Its commit is
/// visible before it sends its invalidations, and it keeps its locks until after those.
///
/// The number of a very old transaction is in use again, so that one counts as ended.
pub fn is_unfinished(xid: u64) -> bool {
    next_xid().wrapping_sub(xid) < 1 << 31 && lock::is_transaction_locked(xid as u32)
}

/// Whether a snapshot that is taken now would count a transaction as running.
pub fn is_running(xid: u64) -> bool {
    // SAFETY: callable in any process that is attached to shared memory.
    unsafe { pg_sys::TransactionIdIsInProgress((xid as u32).into()) }
}

/// For an ID that is not after `next`.
pub(in crate::pg) fn with_epoch(xid: pg_sys::TransactionId, next: u64) -> u64 {
    next - u64::from((next as u32).wrapping_sub(xid.into_inner()))
}
