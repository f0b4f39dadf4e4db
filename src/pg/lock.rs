//! Short heavyweight locks. Unlike lightweight ones, they may be held across
//! I/O: a waiter can be cancelled, and the deadlock detector sees it.

use pgrx::pg_sys;

const MODE: pg_sys::LOCKMODE = pg_sys::ExclusiveLock as _;

/// The last field of an advisory lock's tag. SQL's advisory locks use 1 and 2,
/// so no user can take these.
const MARK_CLASS: u16 = 0x5f10;
const STRATEGY_CLASS: u16 = 0x5f11;

/// Held until dropped.
pub struct Mutex(pg_sys::LOCKTAG);

impl Mutex {
    pub fn for_mark(database: pg_sys::Oid, may_wait: bool) -> Option<Self> {
        Self::acquire(database, MARK_CLASS, may_wait)
    }

    pub fn for_strategy() -> Option<Self> {
        Self::acquire(pg_sys::InvalidOid, STRATEGY_CLASS, true)
    }

    fn acquire(database: pg_sys::Oid, class: u16, may_wait: bool) -> Option<Self> {
        let tag = pg_sys::LOCKTAG {
            locktag_field1: database.to_u32(),
            locktag_field2: 0,
            locktag_field3: 0,
            locktag_field4: class,
            locktag_type: pg_sys::LockTagType::LOCKTAG_ADVISORY as u8,
            locktag_lockmethodid: pg_sys::USER_LOCKMETHOD as u8,
        };
        // `lock_timeout` is meant for waits on other transactions. This is a wait for I/O,
        // which it does not cut short for a sequence either.
        let _unlimited = LockTimeout::set(0);
        // SAFETY: the tag is complete, and SQL functions run in a transaction.
        let outcome = unsafe { pg_sys::LockAcquire(&tag, MODE, false, !may_wait) };
        (outcome != pg_sys::LockAcquireResult::LOCKACQUIRE_NOT_AVAIL).then(|| Self(tag))
    }
}

/// Overrides `lock_timeout` until it is dropped.
pub struct LockTimeout(i32);

impl LockTimeout {
    /// Zero means no limit.
    pub fn set(millis: i32) -> Self {
        // SAFETY: a setting's variable, which only this thread uses.
        Self(unsafe { (&raw mut pg_sys::LockTimeout).replace(millis) })
    }
}

impl Drop for LockTimeout {
    fn drop(&mut self) {
        // SAFETY: as above. An error unwinds through here before the abort resets settings.
        unsafe { pg_sys::LockTimeout = self.0 };
    }
}

impl Drop for Mutex {
    fn drop(&mut self) {
        // After an error, the abort releases it.
        if !std::thread::panicking() {
            // SAFETY: this backend holds the lock.
            unsafe { pg_sys::LockRelease(&self.0, MODE, false) };
        }
    }
}
