//! The snapshot of the calling statement, and new ones.

use std::ptr::NonNull;

use pgrx::pg_sys::{self, SnapshotType};

use super::transaction::{next_xid, with_epoch};

/// Tells one statement from another, by its snapshot.
pub type Statement = [usize; 4];

/// An MVCC snapshot. It is only ever lent to a closure, so it cannot outlive its statement.
pub struct ActiveSnapshot {
    data: NonNull<pg_sys::SnapshotData>,
}

impl ActiveSnapshot {
    /// Passes `None` if there is no snapshot that says which transactions had ended.
    pub fn with<T>(work: impl FnOnce(Option<&Self>) -> T) -> T {
        // SAFETY: there is one if the first call says so.
        let active = unsafe { pg_sys::ActiveSnapshotSet().then(|| pg_sys::GetActiveSnapshot()) };
        let snapshot = active.and_then(NonNull::new).map(|data| Self { data });
        work(snapshot.as_ref().filter(|it| it.data().snapshot_type == SnapshotType::SNAPSHOT_MVCC))
    }

    /// `None` outside the executor, which registers its snapshot. A simple expression in
    /// PL/pgSQL keeps one call site through many statements.
    ///
    /// Below a given `xmax` transactions only end, so their number identifies them.
    pub fn statement(&self) -> Option<Statement> {
        let data = self.data();
        let [xmin, xmax] = [data.xmin, data.xmax].map(|xid| xid.into_inner() as usize);
        (data.regd_count > 0).then_some([self.data.addr().get(), xmin, xmax, data.xcnt as usize])
    }

    pub fn was_taken_in_recovery(&self) -> bool {
        self.data().takenDuringRecovery
    }

    /// Its `xmin` and `xmax`, with their epoch.
    pub fn range(&self) -> [u64; 2] {
        let (data, next) = (self.data(), next_xid());
        [data.xmin, data.xmax].map(|xid| with_epoch(xid, next))
    }

    /// The top-level transactions within [`Self::range`] that were running.
    pub fn running(&self) -> Vec<u64> {
        let (data, next) = (self.data(), next_xid());
        // SAFETY: the array has that many entries.
        (0..data.xcnt as usize).map(|n| with_epoch(unsafe { *data.xip.add(n) }, next)).collect()
    }

    /// For a transaction within [`Self::range`].
    pub fn was_running(&self, xid: u64) -> bool {
        // SAFETY: it is an MVCC snapshot.
        unsafe { pg_sys::XidInMVCCSnapshot((xid as u32).into(), self.data.as_ptr()) }
    }

    /// A copy, since PostgreSQL changes the counts in the original.
    fn data(&self) -> pg_sys::SnapshotData {
        // SAFETY: an active snapshot stays until its statement ends.
        unsafe { self.data.read() }
    }
}

/// Runs `work` with a new snapshot as the active one. It sees all that is committed or ours.
pub fn with_latest<T>(work: impl FnOnce(pg_sys::Snapshot) -> T) -> T {
    // SAFETY: after an error, the abort pops the snapshot.
    unsafe {
        pg_sys::PushCopiedSnapshot(pg_sys::GetLatestSnapshot());
        pg_sys::UpdateActiveSnapshotCommandId();
        let result = work(pg_sys::GetActiveSnapshot());
        pg_sys::PopActiveSnapshot();
        result
    }
}

/// Gives up the snapshot that catalog lookups have left, which would hold VACUUM back during a wait.
pub fn let_go() {
    // SAFETY: the next lookup takes another.
    unsafe { pg_sys::InvalidateCatalogSnapshot() };
}
