//! What the planner's support functions do.

pub mod copy;
pub mod time_filter;

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, Oid};

/// A function of ours in `snowflake_internal`, if it exists and the user may execute it.
fn internal_function(name: &CStr, arguments: &[Oid]) -> Option<Oid> {
    const OID_COLUMN: i16 = 1;
    let cache = pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32;
    // SAFETY: catalog lookups, with keys of the types that the cache has.
    let function = unsafe {
        let schema = pg_sys::get_namespace_oid(c"snowflake_internal".as_ptr(), true);
        let arguments = pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as _);
        let (name, arguments) = (Datum::from(name.as_ptr()), Datum::from(arguments));
        pg_sys::GetSysCacheOid(cache, OID_COLUMN, name, arguments, schema.into(), Datum::null())
    };
    (function != pg_sys::InvalidOid && may_execute(function)).then_some(function)
}

/// The executor checks only the functions that are left in an expression.
fn may_execute(function: Oid) -> bool {
    // SAFETY: a catalog lookup for a function that exists.
    let verdict = unsafe {
        let (user, right) = (pg_sys::GetUserId(), pg_sys::ACL_EXECUTE as _);
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let verdict = pg_sys::pg_proc_aclcheck(function, user, right);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let verdict = pg_sys::object_aclcheck(pg_sys::ProcedureRelationId, function, user, right);
        verdict
    };
    verdict == pg_sys::AclResult::ACLCHECK_OK
}
