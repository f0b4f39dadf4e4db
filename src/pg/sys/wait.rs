//! Sleeps that end on a cancel, a timeout or the postmaster's death.

use std::ffi::CStr;
use std::time::Duration;

use pgrx::pg_sys;

use super::error::guarded;

guarded! {
    fn ProcessInterrupts();
}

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
    // SAFETY: a signal handler sets the flag, hence the volatile read. The function knows whether
    // interrupts are held off.
    unsafe {
        if (&raw const pg_sys::InterruptPending).read_volatile() != 0 {
            ProcessInterrupts();
        }
    }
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

// SAFETY: these are flags that signal handlers set, hence the volatile reads.
super::readers! { unsafe
    /// Whether the statement or the whole backend is about to be stopped.
    pub fn stop_requested() -> bool = (&raw const pg_sys::QueryCancelPending).read_volatile() != 0
        || (&raw const pg_sys::ProcDiePending).read_volatile() != 0;
    /// Whether a reload has been signalled, and waits for the statement to end.
    pub fn is_reload_pending() -> bool = (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0;
}

/// How long VACUUM would pause for dirtying that many pages.
pub fn vacuum_delay(pages: u32) -> Duration {
    // SAFETY: settings' variables.
    let (millis, each, limit) =
        unsafe { (pg_sys::VacuumCostDelay, pg_sys::VacuumCostPageDirty, pg_sys::VacuumCostLimit) };
    Duration::from_secs_f64(millis / 1000.0 * f64::from(pages) * f64::from(each) / f64::from(limit))
}
