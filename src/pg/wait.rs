//! Sleeps that end on a cancel, a timeout or the postmaster's death.

use std::time::Duration;

use pgrx::pg_sys;

/// What `pg_stat_activity` shows meanwhile.
#[derive(Clone, Copy)]
pub enum Event {
    Throttle,
    Command,
    Reload,
    Coordinator,
    BgworkerIdle,
}

impl Event {
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    fn code(self) -> u32 {
        let name = match self {
            Self::Throttle => c"SnowflakeThrottle",
            Self::Command => c"SnowflakeWorkerIdCommand",
            Self::Reload => c"SnowflakeReload",
            Self::Coordinator => c"SnowflakeCoordinator",
            Self::BgworkerIdle => c"SnowflakeWorkerMain",
        };
        // SAFETY: the name is a static C string. A known name gives its old code.
        unsafe { pg_sys::WaitEventExtensionNew(name.as_ptr()) }
    }

    /// Extensions can name their events from PostgreSQL 17 on.
    #[cfg(not(any(feature = "pg17", feature = "pg18")))]
    fn code(self) -> u32 {
        pg_sys::PG_WAIT_EXTENSION
    }
}

/// Sleeps for `time` on the monotonic clock, or until this process's latch is set.
pub fn nap(time: Duration, event: Event) {
    sleep(time, event);
    pgrx::check_for_interrupts!();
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
