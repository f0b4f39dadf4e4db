//! The present transaction, and the IDs of others. Those have their epoch, so they never wrap.

use pgrx::pg_sys;

use super::lock;
use crate::pg::sys::readers;

unsafe extern "C" {
    /// Declared here to avoid pgrx's error guard, which costs more than an ID.
    /// It only reads a field, so it cannot raise.
    #[link_name = "IsInParallelMode"]
    pub safe fn is_parallel() -> bool;
}

// SAFETY: each reads a variable of this process, or shared memory that every backend is attached to.
readers! { unsafe
    /// On a standby every transaction is.
    #[inline(always)]
    pub fn is_read_only() -> bool = pg_sys::XactReadOnly;
    /// Whether each statement has a snapshot of its own.
    pub fn is_read_committed() -> bool = pg_sys::XactIsoLevel < pg_sys::XACT_REPEATABLE_READ as i32;
    pub fn in_recovery() -> bool = pg_sys::RecoveryInProgress();
    /// The ID that the next transaction to write will get.
    pub fn next_xid() -> u64 = pg_sys::ReadNextFullTransactionId().value;
    /// Whether a snapshot that is taken now would count a transaction as running.
    pub fn is_running(xid: u64) -> bool = pg_sys::TransactionIdIsInProgress((xid as u32).into());
}

/// Whether a transaction, open or prepared, still holds the lock on its own ID. Its commit is
/// visible before it sends its invalidations, and it keeps its locks until after those.
///
/// The number of a very old transaction is in use again, so that one counts as ended.
pub fn is_unfinished(xid: u64) -> bool {
    next_xid().wrapping_sub(xid) < 1 << 31 && lock::is_transaction_locked(xid as u32)
}

/// For an ID that is not after `next`.
pub(in crate::pg) fn with_epoch(xid: pg_sys::TransactionId, next: u64) -> u64 {
    next - u64::from((next as u32).wrapping_sub(xid.into_inner()))
}
