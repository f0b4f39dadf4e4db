//! Heavyweight locks. Unlike lightweight ones, they may be held across I/O: a waiter
//! can be cancelled, and the deadlock detector sees it.

use std::time::Duration;

use pgrx::pg_sys::{self, LOCKMODE, LOCKTAG, LockAcquireResult, LockTagType, Oid};

use super::{guc, subtransaction};
use crate::pg::sys::{guarded, memory, process, readers};

guarded! {
    fn LockRelationOid(relation: Oid, mode: LOCKMODE);
    fn VirtualXactLock(id: pg_sys::VirtualTransactionId, waits: bool) -> bool;
    fn LockAcquire(tag: *const LOCKTAG, mode: LOCKMODE, for_session: bool, at_once: bool) -> LockAcquireResult::Type;
}

const SHARE: LOCKMODE = pg_sys::ShareLock as _;
const EXCLUSIVE: LOCKMODE = pg_sys::ExclusiveLock as _;

/// A relation, and the mode to lock it in.
pub type Lock = (Oid, Mode);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(i32)]
pub enum Mode {
    AccessShare = 1,
    RowExclusive = 3,
    ShareUpdateExclusive = 4,
    ShareRowExclusive = 6,
    AccessExclusive = 8,
}

/// Locks a relation of any kind until the transaction ends. It checks no rights.
pub fn relation(oid: Oid, mode: Mode) {
    // SAFETY: any OID may be locked.
    unsafe { LockRelationOid(oid, mode as _) };
}

/// As [`relation`], but gives up where that would wait.
pub fn relation_at_once(oid: Oid, mode: Mode) -> bool {
    // SAFETY: as above.
    unsafe { pg_sys::ConditionalLockRelationOid(oid, mode as _) }
}

/// Takes ROW EXCLUSIVE for a writer that has not asked for it, and so should not fail on it.
pub(in crate::pg) fn relation_for_writer(oid: Oid) {
    // DROP EXTENSION locks a copy before its table. If we wait again, the deadlock is that statement's.
    let wait = || with_timeout(0, || relation(oid, Mode::RowExclusive));
    if !relation_at_once(oid, Mode::RowExclusive) && subtransaction::run(wait, |()| true).is_err() {
        wait();
    }
}

/// Locks a number within a relation until the transaction ends, as the row at line 0, which cannot exist.
pub(in crate::pg) fn page(relation: Oid, number: u32) {
    Tag::page(relation, number).acquire(EXCLUSIVE, true);
}

/// Waits for the holder of [`page`], whatever `lock_timeout` says.
pub(in crate::pg) fn await_page(relation: Oid, number: u32) {
    let tag = Tag::page(relation, number);
    _ = tag.acquire(SHARE, false) || with_timeout(0, || tag.acquire(SHARE, true));
    tag.release(SHARE);
}

/// Runs `work` under a lock on a table that outlasts commits, unless another connection has it. It is
/// in the way of nothing else, and `pg_locks` shows it as one on an object of `pg_class`.
pub fn with_job<T>(table: Oid, work: impl FnOnce() -> T) -> Option<T> {
    let fields = [process::database(), pg_sys::RelationRelationId, table].map(Oid::to_u32);
    // After an error, the abort releases a session's locks too.
    let tag = Tag { is_for_session: true, ..Tag::new(LockTagType::LOCKTAG_OBJECT, fields, 0) };
    tag.acquire(EXCLUSIVE, false).then(work).inspect(|_| tag.release(EXCLUSIVE))
}

pub fn unlock_relation(oid: Oid, mode: Mode) {
    // SAFETY: for a lock that is not held, it only gives a warning.
    unsafe { pg_sys::UnlockRelationOid(oid, mode as _) };
}

/// Waits for the end of a transaction. Unlike a request for its lock, this makes nobody queue.
pub fn await_end(holder: pg_sys::VirtualTransactionId) {
    // SAFETY: it takes any virtual ID, and returns at once for one that has ended.
    unsafe { VirtualXactLock(holder, true) };
}

/// The other transactions that now hold a lock in the way of this one.
pub fn holders((relation, mode): Lock) -> Vec<pg_sys::VirtualTransactionId> {
    let mut count = 0;
    // SAFETY: the tag is complete. The array has that many entries, which are copied.
    unsafe {
        memory::scratch(|| {
            let all = pg_sys::GetLockConflicts(&Tag::relation(relation).tag, mode as _, &mut count);
            (0..count as usize).map(|n| *all.add(n)).collect()
        })
    }
}

// SAFETY: each reads a setting's variable, or the backend's own table of locks.
readers! { unsafe
    /// How many processes share the table of locks, and `max_locks_per_transaction`.
    pub fn capacity() -> (usize, usize) =
        (pg_sys::MaxBackends as usize + process::max_prepared_transactions(), pg_sys::max_locks_per_xact as _);
    /// `lock_timeout`, unless it is off.
    pub fn timeout() -> Option<Duration> =
        Some(Duration::from_millis(pg_sys::LockTimeout as u64)).filter(|time| !time.is_zero());
    pub fn deadlock_timeout() -> Duration = Duration::from_millis(pg_sys::DeadlockTimeout as u64);
    #[cfg(any(feature = "pg17", feature = "pg18"))]
    fn is_held(id: Oid, mode: LOCKMODE) -> bool = pg_sys::LockHeldByMe(&Tag::relation(id).tag, mode, false);
    #[cfg(not(any(feature = "pg17", feature = "pg18")))]
    fn is_held(id: Oid, mode: LOCKMODE) -> bool = pg_sys::LockHeldByMe(&Tag::relation(id).tag, mode);
}

/// Whether this backend holds any lock on a relation. It reads no catalog.
pub fn is_held_on(relation: Oid) -> bool {
    (1..=Mode::AccessExclusive as i32).any(|mode| is_held(relation, mode))
}

/// Whether this transaction has run a statement that may write the relation.
pub fn is_held_for_writing(relation: Oid) -> bool {
    is_held(relation, Mode::RowExclusive as _)
}

/// Whether another transaction holds the lock on that ID.
pub(in crate::pg) fn is_transaction_locked(xid: u32) -> bool {
    let tag = Tag::new(LockTagType::LOCKTAG_TRANSACTION, [xid, 0, 0], 0);
    tag.acquire(SHARE, false).then(|| tag.release(SHARE)).is_none()
}

struct Tag {
    tag: LOCKTAG,
    is_for_session: bool,
}

impl Tag {
    fn new(kind: LockTagType::Type, fields: [u32; 3], last: u16) -> Self {
        let is_advisory = kind == LockTagType::LOCKTAG_ADVISORY;
        let method = if is_advisory { pg_sys::USER_LOCKMETHOD } else { pg_sys::DEFAULT_LOCKMETHOD };
        let mut tag = LOCKTAG { locktag_field4: last, ..Default::default() };
        [tag.locktag_field1, tag.locktag_field2, tag.locktag_field3] = fields;
        (tag.locktag_type, tag.locktag_lockmethodid) = (kind as u8, method as u8);
        Self { tag, is_for_session: false }
    }

    fn relation(id: Oid) -> Self {
        Self::new(LockTagType::LOCKTAG_RELATION, [process::database().into(), id.into(), 0], 0)
    }

    fn page(id: Oid, number: u32) -> Self {
        Self::new(LockTagType::LOCKTAG_TUPLE, [process::database().into(), id.into(), number], 0)
    }

    fn acquire(&self, mode: LOCKMODE, may_wait: bool) -> bool {
        // SAFETY: the tag is complete, and SQL functions run in a transaction.
        let outcome = unsafe { LockAcquire(&self.tag, mode, self.is_for_session, !may_wait) };
        outcome != LockAcquireResult::LOCKACQUIRE_NOT_AVAIL
    }

    fn release(&self, mode: LOCKMODE) {
        // SAFETY: the tag is complete. If a rollback has released the lock, this only warns.
        unsafe { pg_sys::LockRelease(&self.tag, mode, self.is_for_session) };
    }
}

/// Runs `work` under another `lock_timeout`. Zero means no limit.
pub fn with_timeout<T>(millis: u32, work: impl FnOnce() -> T) -> T {
    guc::with(&[(c"lock_timeout", &millis.min(i32::MAX as u32).to_string())], work)
}

/// An exclusive advisory lock. It is only ever lent to a closure, so it cannot outlive its transaction.
pub struct Mutex {
    tag: Tag,
    is_held: bool,
}

impl Mutex {
    /// Releases the mutex after `work`, if that has acquired it. After an error, the abort does.
    ///
    /// `class` is the last field of the lock's tag. SQL's advisory locks use 1 and 2, so
    /// no user can take a mutex of another class.
    pub fn with<T>(database: Option<Oid>, class: u16, work: impl FnOnce(&mut Self) -> T) -> T {
        let fields = [database.unwrap_or_default().to_u32(), 0, 0];
        let tag = Tag::new(LockTagType::LOCKTAG_ADVISORY, fields, class);
        let mut mutex = Self { tag, is_held: false };
        let result = work(&mut mutex);
        if mutex.is_held {
            mutex.tag.release(EXCLUSIVE);
        }
        result
    }

    /// The wait ignores `lock_timeout`, which is meant for waits on other transactions. This
    /// is a wait for I/O, which that setting does not cut short for a sequence either.
    pub fn acquire(&mut self, may_wait: bool) -> bool {
        let acquire = |waits| self.tag.acquire(EXCLUSIVE, waits);
        self.is_held =
            self.is_held || acquire(false) || may_wait && with_timeout(0, || acquire(true));
        self.is_held
    }
}
