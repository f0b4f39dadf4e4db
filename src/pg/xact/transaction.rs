//! The present transaction, and the IDs of others. Those have their epoch, so they never wrap.

use std::ffi::c_void;
use std::mem::transmute;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, ResourceReleasePhase, SubTransactionId, SubXactEvent, XactEvent};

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

/// How a transaction has ended, with its ID if it has written.
pub enum End {
    /// The commit is visible by now.
    Commit(Option<u64>),
    Prepare(u64),
    Abort,
}

/// Has `callback` run at the end of each transaction from now on.
pub fn on_end(callback: fn(End)) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(event: XactEvent::Type, callback: *mut c_void) {
        // SAFETY: it only reads a field, which is cleared after the callbacks.
        let xid = || unsafe { pg_sys::GetTopFullTransactionIdIfAny() }.value;
        let end = match event {
            XactEvent::XACT_EVENT_COMMIT => End::Commit(Some(xid()).filter(|xid| *xid != 0)),
            XactEvent::XACT_EVENT_PREPARE => End::Prepare(xid()),
            XactEvent::XACT_EVENT_ABORT => End::Abort,
            _ => return,
        };
        // SAFETY: it is the function that was registered below.
        unsafe { transmute::<*mut c_void, fn(End)>(callback)(end) }
    }
    // SAFETY: both functions are static.
    unsafe { pg_sys::RegisterXactCallback(Some(run), callback as _) };
}

/// Has `callback` run whenever a transaction or a part of one has released its locks. At a
/// commit, that is after the transaction has sent its invalidations.
pub fn on_locks_released(callback: fn()) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(
        phase: ResourceReleasePhase::Type,
        _is_commit: bool,
        _is_top: bool,
        callback: *mut c_void,
    ) {
        if phase == ResourceReleasePhase::RESOURCE_RELEASE_LOCKS {
            // SAFETY: it is the function that was registered below.
            unsafe { transmute::<*mut c_void, fn()>(callback)() }
        }
    }
    // SAFETY: both functions are static.
    unsafe { pg_sys::RegisterResourceReleaseCallback(Some(run), callback as _) };
}

/// Has `callback` run after each abort of a subtransaction from now on.
pub fn on_inner_abort(callback: fn()) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(
        event: SubXactEvent::Type,
        _own: SubTransactionId,
        _parent: SubTransactionId,
        callback: *mut c_void,
    ) {
        if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
            // SAFETY: it is the function that was registered below.
            unsafe { transmute::<*mut c_void, fn()>(callback)() }
        }
    }
    // SAFETY: both functions are static.
    unsafe { pg_sys::RegisterSubXactCallback(Some(run), callback as _) };
}
