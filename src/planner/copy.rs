//! Lets COPY write its rows in batches.
//!
//! COPY inserts one row at a time if a default is volatile, since such a function might
//! read the table. It makes one exception, for `nextval()`. Our generators read no table
//! either, so under COPY a call becomes `COALESCE(twin(), nextval(0))`. The twin is the same
//! generator, declared STABLE. It never returns NULL, so `nextval` is never reached. But it
//! keeps the expression volatile for everyone else, who thus evaluates it for each row.

use pgrx::pg_sys::{F_NEXTVAL, INTERNALOID, TEXTOID};

use super::internal_function;
use crate::pg::{Node, Oid, Simplify, role};

const NEXTVAL: Oid = Oid::from_u32(F_NEXTVAL);

/// For a call of a generator.
pub fn simplify(call: Simplify<'_>) -> Option<Node<'_>> {
    let twin = match call.arguments {
        _ if !call.is_for_copy => return None,
        [] => internal_function(c"nextval_for_copy", &[INTERNALOID])?,
        // With a NULL name, `nextval` would be reached.
        [name] if !name.constant()?.is_null() => {
            internal_function(c"counter_nextval_for_copy", &[TEXTOID, INTERNALOID])?
        }
        _ => return None,
    };
    // The executor checks only the functions that are left in an expression.
    if !role::may_execute(call.function) || !role::may_execute(NEXTVAL) {
        return None;
    }
    let make = call.make;
    let twin = make.call_hidden(twin, call.arguments);
    Some(make.coalesce(twin, make.call(NEXTVAL, &[make.regclass(Oid::INVALID)])))
}
