//! The timeline of a server that is not in recovery, and how it came by it.

use pgrx::pg_sys;

unsafe extern "C" {
    // Each only reads shared memory.
    /// Whether the server was promoted since it last started.
    #[link_name = "PromoteIsTriggered"]
    pub safe fn was_promoted() -> bool;
    #[link_name = "GetSystemIdentifier"]
    pub safe fn system_identifier() -> u64;
    safe fn GetXLogReplayRecPtr(timeline: &mut u32) -> u64;
}

pub fn current() -> u32 {
    // SAFETY: the timeline is fixed once recovery has ended. In PostgreSQL 14, asking whether it has
    // also sets this process's variable.
    unsafe {
        assert!(!pg_sys::RecoveryInProgress());
        #[cfg(feature = "pg14")]
        return pg_sys::ThisTimeLineID;
        #[cfg(not(feature = "pg14"))]
        return pg_sys::GetWALInsertionTimeLine();
    }
}

/// Whether the timeline began since the server last started.
pub fn is_new() -> bool {
    let mut replayed = 0;
    GetXLogReplayRecPtr(&mut replayed);
    ![0, current()].contains(&replayed)
}

/// Whether the history says that the timeline began where a recovery met its target.
pub fn began_at_target() -> bool {
    let history = std::fs::read(format!("pg_wal/{:08X}.history", current())).unwrap_or_default();
    let history = String::from_utf8_lossy(&history);
    let reason = history.trim_end().lines().last().and_then(|line| line.splitn(3, '\t').nth(2));
    // A tool such as Patroni may write a reason of its own, which tells nothing.
    let targets = ["before ", "after ", "at restore point ", "reached consistency"];
    reason.is_some_and(|reason| targets.iter().any(|target| reason.starts_with(target)))
}
