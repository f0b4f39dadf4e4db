//! A lock against writers on one relation of any kind. LOCK TABLE refuses sequences and
//! materialized views, and for a view it locks every table under it too.

use pgrx::Spi;
use pgrx::pg_sys::{self, Oid};

use super::owner::{has_rights_of, owner_of};
use crate::server::error::{Error, Result};
use crate::server::mutex::LockTimeout;

/// The owner of either end of a foreign key locks the other by dropping its own table.
const IS_LINKED_TO_OWN_TABLE: &str = "
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_constraint, pg_catalog.pg_class c
        WHERE $1 OPERATOR(pg_catalog.=) ANY (ARRAY[conrelid, confrelid])
            AND c.oid OPERATOR(pg_catalog.=) ANY (ARRAY[conrelid, confrelid])
            AND pg_catalog.pg_has_role(relowner, 'USAGE'::pg_catalog.text))";

/// Waits for `millis` at most, or without a limit if that is negative.
pub fn take(relation: Oid, millis: i32, admits_readers: bool) -> Result<()> {
    let Some(owner) = owner_of(relation) else { return Ok(()) };
    if !has_rights_of(owner)
        && Spi::get_one_with_args(IS_LINKED_TO_OWN_TABLE, &[relation.into()]) != Ok(Some(true))
    {
        return Err(Error::NotOwner);
    }
    let mode =
        if admits_readers { pg_sys::ShareRowExclusiveLock } else { pg_sys::AccessExclusiveLock };
    let (mode, _timeout) = (mode as _, LockTimeout::set(millis.max(0)));
    // SAFETY: any OID may be locked.
    unsafe {
        if millis != 0 {
            pg_sys::LockRelationOid(relation, mode);
        } else if !pg_sys::ConditionalLockRelationOid(relation, mode) {
            return Err(Error::Locked);
        }
    }
    Ok(())
}
