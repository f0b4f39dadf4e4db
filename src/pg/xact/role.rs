//! The current role's rights, and running as another.

use pgrx::pg_sys::{self, AclResult::ACLCHECK_OK, Oid};

use crate::pg::sys::readers;

/// As `pg_has_role` takes it.
pub const RIGHT_TO_SET_ROLE: &str =
    if pg_sys::PG_VERSION_NUM >= 160_000 { "SET" } else { "MEMBER" };

pub const READ_ALL_STATS: Oid = Oid::from_u32(3375);

// SAFETY: each reads a global, or is a catalog lookup.
readers! { unsafe
    pub fn current() -> Oid = pg_sys::GetUserId();
    pub fn is_superuser() -> bool = pg_sys::superuser();
    pub fn has_rights_of(role: Oid) -> bool = pg_sys::has_privs_of_role(current(), role);
    #[cfg(any(feature = "pg14", feature = "pg15"))]
    pub fn may_execute(function: Oid) -> bool =
        pg_sys::pg_proc_aclcheck(function, current(), pg_sys::ACL_EXECUTE as _) == ACLCHECK_OK;
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    pub fn may_execute(function: Oid) -> bool = ACLCHECK_OK ==
        pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, current(), pg_sys::ACL_EXECUTE as _);
    pub(in crate::pg) fn may_update(role: Oid, relation: Oid) -> bool =
        pg_sys::pg_class_aclcheck(relation, role, pg_sys::ACL_UPDATE as _) == ACLCHECK_OK;
}

/// Runs `work` as `role`, in a security-restricted operation whose changes to settings are
/// undone. That is how ANALYZE runs a table's expressions as their owner.
pub fn restricted<T>(role: Oid, work: impl FnOnce() -> T) -> T {
    let flags = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    // SAFETY: if `work` raises an error, the abort restores the settings.
    switched(role, flags | pg_sys::SECURITY_NOFORCE_RLS, || unsafe {
        let level = pg_sys::NewGUCNestLevel();
        let result = work();
        pg_sys::AtEOXact_GUC(false, level);
        result
    })
}

/// As in a foreign key's check, row security does not apply to a table's owner during `work`.
pub fn without_forced_row_security<T>(work: impl FnOnce() -> T) -> T {
    switched(current(), pg_sys::SECURITY_NOFORCE_RLS, work)
}

pub(in crate::pg) fn switched<T>(role: Oid, flags: u32, work: impl FnOnce() -> T) -> T {
    let (mut user, mut context) = (Oid::INVALID, 0);
    // SAFETY: if `work` raises an error, the abort restores the user.
    unsafe {
        pg_sys::GetUserIdAndSecContext(&mut user, &mut context);
        pg_sys::SetUserIdAndSecContext(role, context | flags as i32);
        let result = work();
        pg_sys::SetUserIdAndSecContext(user, context);
        result
    }
}
