//! This process, and the server that it belongs to.

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use pgrx::pg_sys::{self, Oid};

unsafe extern "C" {
    /// A setting that is fixed at start-up.
    safe static max_prepared_xacts: c_int;
}

static IS_PRELOADED: AtomicBool = AtomicBool::new(false);

/// Must be called while the library is being loaded. The postmaster's children inherit the result.
pub fn note_loading() {
    // SAFETY: a flag that only this process's main thread writes.
    IS_PRELOADED.store(unsafe { pg_sys::process_shared_preload_libraries_in_progress }, Relaxed);
}

pub fn is_preloaded() -> bool {
    IS_PRELOADED.load(Relaxed)
}

// SAFETY: each variable is set once, when the server or the process starts.
super::readers! { unsafe
    pub fn is_postmaster() -> bool = !pg_sys::IsUnderPostmaster;
    pub fn id() -> i32 = pg_sys::MyProcPid;
    pub fn postmaster_id() -> i32 = pg_sys::PostmasterPid;
    pub fn database() -> Oid = pg_sys::MyDatabaseId;
    pub fn port() -> Option<u16> = u16::try_from(pg_sys::PostPortNumber).ok();
    /// How many processes can run SQL at once, without those of autovacuum.
    pub fn max_sessions() -> usize =
        (pg_sys::MaxConnections + pg_sys::max_worker_processes + pg_sys::max_wal_senders) as _;
}

pub fn max_prepared_transactions() -> usize {
    max_prepared_xacts as usize
}

/// Ends a bgworker with the code after which the postmaster starts it again.
pub fn exit_for_restart() {
    // SAFETY: the exit callbacks release whatever the process holds.
    unsafe { pg_sys::proc_exit(1) };
}
