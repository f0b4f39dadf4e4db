//! Invalidations of the relation cache, which tell every backend of DDL.

use pgrx::pg_sys::{self, Oid};

/// Takes in those that other backends have sent, as taking a new lock would.
pub fn accept() {
    // SAFETY: it may run wherever the catalog may be read.
    unsafe { pg_sys::AcceptInvalidationMessages() };
}

/// How many have come from other transactions, with all that have been sent by now.
pub fn count() -> u64 {
    accept();
    // SAFETY: only this process's main thread writes it.
    unsafe { pg_sys::SharedInvalidMessageCounter }
}

/// Makes this backend read a relation's entry anew, or else all entries. It runs no callback.
pub fn forget(relation: Option<Oid>) {
    // SAFETY: that is what taking in an invalidation does.
    unsafe {
        match relation {
            Some(oid) => pg_sys::RelationCacheInvalidateEntry(oid),
            None => pg_sys::RelationCacheInvalidate(false),
        }
    }
}

/// Makes this backend plan each prepared statement again at its next use.
pub fn discard_plans() {
    // SAFETY: it only marks them, as an invalidation does.
    unsafe { pg_sys::ResetPlanCache() };
}
