//! Sleeps that end on a cancel, a timeout or the postmaster's death, and ways to end another's.

use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::time::Duration;

use pgrx::pg_sys;

use crate::pg::shmem::reserved::Shareable;

/// What `pg_stat_activity` shows during a sleep.
#[derive(Clone, Copy)]
pub struct Event(pub &'static CStr);

impl Event {
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    fn code(self) -> u32 {
        // SAFETY: the name is a C string. A known name gives its old code.
        unsafe { pg_sys::WaitEventExtensionNew(self.0.as_ptr()) }
    }

    /// Extensions can name their events from PostgreSQL 17 on.
    #[cfg(not(any(feature = "pg17", feature = "pg18")))]
    fn code(self) -> u32 {
        let Self(_name) = self;
        pg_sys::PG_WAIT_EXTENSION
    }
}

/// Raises the error of a pending cancel or timeout, or ends a backend that was terminated.
#[inline]
pub fn check_for_interrupts() {
    pgrx::check_for_interrupts!();
}

/// For each level of a recursion over a user's data. It checks for interrupts too.
pub fn check_depth() {
    // SAFETY: it only compares addresses.
    unsafe { pg_sys::check_stack_depth() };
    check_for_interrupts();
}

/// Sleeps for `time` on the monotonic clock, or until this process's latch is set.
pub fn nap(time: Duration, event: Event) {
    sleep(time, event);
    check_for_interrupts();
}

/// As [`nap`], but leaves interrupts to the caller.
pub fn sleep(time: Duration, event: Event) {
    let until = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
    let millis = time.as_micros().div_ceil(1000).min(i32::MAX as u128);
    // SAFETY: every backend and bgworker owns its MyLatch.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, until as _, millis as _, event.code());
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
}

/// Whether the statement or the whole backend is about to be stopped.
pub fn stop_requested() -> bool {
    // SAFETY: flags that signal handlers set, hence the volatile reads.
    unsafe {
        (&raw const pg_sys::QueryCancelPending).read_volatile() != 0
            || (&raw const pg_sys::ProcDiePending).read_volatile() != 0
    }
}

/// The latch in a process's `PGPROC`, which has the same address in every process.
#[derive(Clone, Copy)]
pub struct Latch(*mut pg_sys::Latch);

// SAFETY: it is only ever set, which any process may do at any time.
unsafe impl Send for Latch {}

// SAFETY: as above.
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
