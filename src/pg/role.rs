//! Runs a table's expressions as its owner, as ANALYZE does.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, Oid};
use pgrx::{FromDatum, PgRelation};

use super::held::Held;
use crate::error::{Error, Result};

/// `None` if there is no such relation. Takes no lock.
pub fn owner_of(relation: Oid) -> Option<Oid> {
    const RELOWNER: i16 = 6;
    let (cache, mut is_null) = (pg_sys::SysCacheIdentifier::RELOID as i32, false);
    // SAFETY: the row is read before it is released.
    unsafe {
        let row = std::ptr::NonNull::new(pg_sys::SearchSysCache1(cache, relation.into()))?.as_ptr();
        let owner = pg_sys::SysCacheGetAttr(cache, row, RELOWNER, &mut is_null);
        pg_sys::ReleaseSysCache(row);
        Oid::from_datum(owner, is_null)
    }
}

pub fn has_rights_of(role: Oid) -> bool {
    // SAFETY: a catalog lookup.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), role) }
}

/// Runs `work` as the owner, in a security-restricted operation whose changes to settings
/// are undone.
pub fn as_owner<T>(relation: Oid, work: impl FnOnce(&PgRelation) -> T) -> Result<T> {
    let owner = owner_of(relation).filter(|owner| has_rights_of(*owner)).ok_or(Error::NotOwner)?;
    let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    // SAFETY: if `work` raises an error, the abort restores the settings.
    unsafe {
        let relation = Held::new(PgRelation::with_lock(relation, pg_sys::AccessShareLock as _));
        Ok(as_role(owner, restricted, || {
            let level = pg_sys::NewGUCNestLevel();
            let result = work(&relation);
            pg_sys::AtEOXact_GUC(false, level);
            result
        }))
    }
}

/// As in a foreign key's check, row security does not apply to a table's owner.
fn as_role<T>(role: Oid, flags: u32, work: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (pg_sys::InvalidOid, 0);
    // SAFETY: if `work` raises an error, the abort restores the user.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(
            role,
            context | (flags | pg_sys::SECURITY_NOFORCE_RLS) as i32,
        );
        let result = work();
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}

/// The first value of a query, if that is a bigint.
///
/// A query that `is_ours` holds no code of the owner's, so the caller parses it. That
/// works even where the owner has no right on the table's schema.
pub fn query(relation: Oid, query: &CStr, is_ours: bool) -> Result<Option<i64>> {
    // SAFETY: SPI is connected throughout, and a row is read only if there is one.
    // After an error, the abort disconnects.
    unsafe {
        pg_sys::SPI_connect();
        let prepare = || pg_sys::SPI_prepare(query.as_ptr(), 0, null_mut());
        let plan = is_ours.then(|| as_role(pg_sys::GetUserId(), 0, prepare));
        let value = as_owner(relation, |_| {
            pg_sys::SPI_execute_plan(plan.unwrap_or_else(prepare), null_mut(), null(), false, 1);
            let rows = pg_sys::SPI_tuptable.as_ref().filter(|rows| rows.numvals > 0)?;
            let mut is_null = false;
            (pg_sys::SPI_gettypeid(rows.tupdesc, 1) == pg_sys::INT8OID).then_some(())?;
            let value = pg_sys::SPI_getbinval(*rows.vals, rows.tupdesc, 1, &mut is_null);
            i64::from_datum(value, is_null)
        })?;
        pg_sys::SPI_finish();
        Ok(value)
    }
}
