//! A lock against writers on one relation of any kind. LOCK TABLE refuses sequences and
//! materialized views, and for a view it locks every table under it too.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid};

use crate::error::{Error, Result};
use crate::pg::lock::LockTimeout;
use crate::pg::role::{has_rights_of, owner_of};

/// The owner of either end of a foreign key locks the other by dropping its own table.
fn is_linked_to_own_table(relation: Oid) -> bool {
    let query = c"SELECT FROM pg_catalog.pg_constraint, pg_catalog.pg_class c
        WHERE $1 OPERATOR(pg_catalog.=) ANY (ARRAY[conrelid, confrelid])
            AND c.oid OPERATOR(pg_catalog.=) ANY (ARRAY[conrelid, confrelid])
            AND pg_catalog.pg_has_role(relowner, 'USAGE'::pg_catalog.text)";
    let (mut kind, mut value) = (pg_sys::OIDOID, relation.into());
    // SAFETY: the one argument is of its type. After an error, the abort disconnects.
    unsafe {
        pg_sys::SPI_connect();
        pg_sys::SPI_execute_with_args(
            query.as_ptr(),
            1,
            &mut kind,
            &mut value,
            null_mut(),
            true,
            1,
        );
        let is_linked = pg_sys::SPI_processed > 0;
        pg_sys::SPI_finish();
        is_linked
    }
}

/// Waits for `millis` at most, or without a limit if that is negative.
pub fn take(relation: Oid, millis: i32, admits_readers: bool) -> Result<()> {
    let Some(owner) = owner_of(relation) else { return Ok(()) };
    if !has_rights_of(owner) && !is_linked_to_own_table(relation) {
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
