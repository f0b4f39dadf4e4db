//! The argument and the result of a planner's support function.

use pgrx::callconv::{Arg, ArgAbi};
use pgrx::impl_sql_translatable;
use pgrx::pg_sys::{self, Datum, Oid};

use super::results::returned_raw;
use crate::pg::catalog::children::any_missed;
use crate::pg::nodes::node::{cast, items};
use crate::pg::nodes::{Builder, Node};
use crate::pg::sys::from_call;

/// The argument of a support function: the call to simplify, if that is what the planner asks.
pub struct Support<'a>(pub Option<Simplify<'a>>);

pub struct Simplify<'a> {
    pub function: Oid,
    pub arguments: &'a [Node<'a>],
    /// Whether the statement is a COPY, and the call is outside any query.
    pub is_for_copy: bool,
    pub make: Builder<'a>,
    /// `None` outside a query.
    call_in_query: Option<Node<'a>>,
    root: *mut pg_sys::PlannerInfo,
}

impl<'a> Simplify<'a> {
    /// Whether a table that this connection has locked may have gained a partition or a child, which
    /// the part of the query that is planned by now does not know of.
    pub fn may_lack_a_child(&self) -> bool {
        // SAFETY: the root is NULL, or that of the planner which is running and owns the directory.
        unsafe { self.root.as_ref().is_some_and(|it| any_missed((*it.glob).partition_directory)) }
    }

    /// The call as it is, but with a number that [`Stamp`] gives to the function when it runs.
    /// `None` outside a query.
    pub fn stamped(&self, stamp: u16) -> Option<Node<'a>> {
        let call = self.make.copy(self.call_in_query?);
        // SAFETY: it is a call, and our own copy. A negative place in the text means an unknown
        // one. Copies of the node keep it, and comparisons of nodes ignore it.
        unsafe { (*call.as_ptr::<pg_sys::FuncExpr>()).location = FIRST_STAMP - i32::from(stamp) };
        Some(call)
    }
}

const FIRST_STAMP: i32 = -2;

/// What [`Simplify::stamped`] gave to the running call, if anything. It takes no SQL argument.
pub struct Stamp(pub Option<u16>);

// SAFETY: the call's expression is NULL or a node.
from_call!(unsafe<'a> Stamp, |call| {
    let call = cast::<pg_sys::FuncExpr>((*(*call).flinfo).fn_expr);
    Self(call.and_then(|call| u16::try_from(FIRST_STAMP - call.location).ok()))
});

// SAFETY: only the planner can pass an `internal` to a support function, and it passes a node.
// That, and what the function allocates, outlast the call.
unsafe impl<'a> ArgAbi<'a> for Support<'a> {
    unsafe fn unbox_arg_unchecked(arg: Arg<'_, 'a>) -> Self {
        // SAFETY: `cast` takes NULL or any node. The portal is NULL, or this process's own.
        unsafe {
            let node = Datum::from(arg.unbox_unchecked::<i64>()).cast_mut_ptr::<pg_sys::Node>();
            let command = pg_sys::ActivePortal.as_ref().map(|portal| portal.commandTag);
            let is_copy = command == Some(pg_sys::CommandTag::CMDTAG_COPY);
            Self(cast::<pg_sys::SupportRequestSimplify>(node).map(|request| Simplify {
                function: (*request.fcall).funcid,
                arguments: items((*request.fcall).args),
                is_for_copy: request.root.is_null() && is_copy,
                make: Builder::new(),
                root: request.root,
                call_in_query: (!request.root.is_null()).then(|| Node::new(request.fcall)),
            }))
        }
    }
}

/// The result of a support function: what takes the call's place, if anything does.
pub struct Simplified<'a>(pub Option<Node<'a>>);

// SAFETY: the answer is a pointer, and a null one declines. SQL's NULL would be an error.
returned_raw!(unsafe Simplified<'_> as "internal", |it| it.0.map_or(Datum::null(), |it| it.as_ptr::<()>().into()));

impl_sql_translatable!(Support<'_>, arg_only = "internal");
impl_sql_translatable!(Stamp, arg_only = "internal");
