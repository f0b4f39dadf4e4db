//! Lets COPY write its rows in batches.
//!
//! COPY inserts one row at a time if a default is volatile, since such a function might
//! read the table. It makes one exception, for `nextval()`. Our generators read no table
//! either, so under COPY a call becomes `COALESCE(twin(), nextval(0))`. The twin is the same
//! generator, declared STABLE. It never returns NULL, so `nextval` is never reached. But it
//! keeps the expression volatile for everyone else, who thus evaluates it for each row.

use pgrx::PgBox;
use pgrx::pg_sys::{self, Node, Oid};

use super::{internal_function, may_execute};
use crate::pg::node::{bigint_call, cast, constant, items, list};

const NEXTVAL: Oid = Oid::from_u32(pg_sys::F_NEXTVAL);

/// # Safety
/// `request` must be the planner's, for a call of a generator.
pub unsafe fn simplify(request: &pg_sys::SupportRequestSimplify) -> Option<*mut Node> {
    // SAFETY: the caller's promise. The portal is this process's own.
    let (call, mut arguments) = unsafe {
        // A query has a root. COPY simplifies its defaults without one.
        let is_copy = || {
            pg_sys::ActivePortal
                .as_ref()
                .is_some_and(|portal| portal.commandTag == pg_sys::CommandTag::CMDTAG_COPY)
        };
        if !request.root.is_null() || !is_copy() {
            return None;
        }
        (&*request.fcall, items((*request.fcall).args).to_vec())
    };
    let twin = match arguments[..] {
        [] => internal_function(c"nextval_for_copy", &[pg_sys::INTERNALOID])?,
        // SAFETY: an argument is a node. With a NULL name, `nextval` would be reached.
        [name] if unsafe { cast::<pg_sys::Const>(name) }.is_some_and(|name| !name.constisnull) => {
            internal_function(c"counter_nextval_for_copy", &[pg_sys::TEXTOID, pg_sys::INTERNALOID])?
        }
        _ => return None,
    };
    if !may_execute(call.funcid) || !may_execute(NEXTVAL) {
        return None;
    }
    arguments.push(constant(pg_sys::INTERNALOID, 0));
    let never = bigint_call(NEXTVAL, [constant(pg_sys::REGCLASSOID, 0)]);

    // SAFETY: the tag is that of the structure, and zero suits its other fields.
    let mut either =
        unsafe { PgBox::<pg_sys::CoalesceExpr>::alloc_node(pg_sys::NodeTag::T_CoalesceExpr) };
    (either.coalescetype, either.location) = (pg_sys::INT8OID, -1);
    either.args = list([bigint_call(twin, arguments), never]);
    Some(either.into_pg().cast())
}
