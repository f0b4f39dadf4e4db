//! What the present transaction allows.

use std::ffi::c_void;
use std::mem::transmute;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, SubXactEvent, XactEvent};

use crate::error::{Error, Result};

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

/// Has `callback` run after each abort of a transaction or a subtransaction from now on.
pub fn on_any_abort(callback: fn()) {
    use pg_sys::SubTransactionId as Id;

    #[pg_guard]
    unsafe extern "C-unwind" fn on_event(event: XactEvent::Type, callback: *mut c_void) {
        if event == XactEvent::XACT_EVENT_ABORT {
            // SAFETY: it is the function that was registered below.
            unsafe { transmute::<*mut c_void, fn()>(callback)() }
        }
    }
    #[pg_guard]
    unsafe extern "C-unwind" fn on_inner_event(
        event: SubXactEvent::Type,
        _own: Id,
        _parent: Id,
        callback: *mut c_void,
    ) {
        if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
            // SAFETY: as above.
            unsafe { transmute::<*mut c_void, fn()>(callback)() }
        }
    }
    // SAFETY: all three functions are static.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_event), callback as _);
        pg_sys::RegisterSubXactCallback(Some(on_inner_event), callback as _);
    }
}
