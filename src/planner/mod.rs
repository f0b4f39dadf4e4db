//! What the planner's support functions do.

pub mod copy;
mod indexed;
pub mod time_filter;

use std::ffi::CStr;

use crate::pg::{Oid, catalog, role};

/// A function of ours in `snowflake_internal`, if it exists and the user may execute it.
fn internal_function(name: &CStr, arguments: &[Oid]) -> Option<Oid> {
    let function = catalog::function_named(c"snowflake_internal", name, arguments);
    function.filter(|function| role::may_execute(*function))
}
