//! Invalidations of the relation cache, which tell every backend of DDL.

use std::mem::transmute;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, Datum, Oid};

/// Has `callback` run for each relation that is invalidated from now on. `None` stands for all.
///
/// It runs inside almost any call into PostgreSQL, so it should only set a `Cell`.
pub fn on_relation(callback: fn(Option<Oid>)) {
    #[pg_guard]
    unsafe extern "C-unwind" fn run(callback: Datum, relation: Oid) {
        // SAFETY: it is the function that was registered below.
        let callback = unsafe { transmute::<*mut (), fn(Option<Oid>)>(callback.cast_mut_ptr()) };
        callback(Some(relation).filter(|oid| *oid != Oid::INVALID));
    }
    // SAFETY: both functions are static.
    unsafe { pg_sys::CacheRegisterRelcacheCallback(Some(run), (callback as *mut ()).into()) };
}

/// Takes in those that other backends have sent, as taking a new lock would.
pub fn accept() {
    // SAFETY: it may run wherever the catalog may be read.
    unsafe { pg_sys::AcceptInvalidationMessages() };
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
