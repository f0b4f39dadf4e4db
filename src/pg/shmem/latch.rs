//! Ways to end another process's sleep.

use std::cell::UnsafeCell;

use pgrx::pg_sys;

use super::reserved::Shareable;

/// The latch in a process's `PGPROC`, which has the same address in every process.
#[derive(Clone, Copy)]
pub struct Latch(*mut pg_sys::Latch);

// SAFETY: it is only ever set, which any process may do at any time.
unsafe impl Send for Latch {}

// SAFETY: setting it takes no lock, and needs no exclusive access.
unsafe impl Sync for Latch {}

impl Latch {
    pub fn mine() -> Self {
        // SAFETY: it is NULL in the postmaster, and set once in any other process.
        let process = unsafe { pg_sys::MyProc };
        assert!(!process.is_null(), "the postmaster has no shared latch");
        // SAFETY: it points to a PGPROC.
        Self(unsafe { &raw mut (*process).procLatch })
    }

    pub fn set(self) {
        // SAFETY: a PGPROC is never freed. If it has a new owner, that one wakes for nothing.
        unsafe { pg_sys::SetLatch(self.0) }
    }
}

/// Sets the latches of all who listen.
pub struct ConditionVariable(UnsafeCell<pg_sys::ConditionVariable>);

// SAFETY: it has a lock of its own.
unsafe impl Sync for ConditionVariable {}

// SAFETY: it names its waiters by number.
unsafe impl Shareable for ConditionVariable {}

impl Default for ConditionVariable {
    fn default() -> Self {
        let variable = Self(UnsafeCell::default());
        // SAFETY: a condition variable without waiters may be moved.
        unsafe { pg_sys::ConditionVariableInit(variable.0.get()) };
        variable
    }
}

impl ConditionVariable {
    /// Calls `look` until it has a result. A broadcast from the start of a call on ends any
    /// sleep in that call.
    pub fn listen<T>(&'static self, mut look: impl FnMut() -> Option<T>) -> T {
        // SAFETY: it is initialized. After an error, the abort takes us off the list of waiters.
        unsafe {
            loop {
                pg_sys::ConditionVariablePrepareToSleep(self.0.get());
                if let Some(result) = look() {
                    pg_sys::ConditionVariableCancelSleep();
                    return result;
                }
            }
        }
    }

    pub fn broadcast(&self) {
        // SAFETY: it is initialized.
        unsafe { pg_sys::ConditionVariableBroadcast(self.0.get()) };
    }
}
