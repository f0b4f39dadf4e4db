//! Reading and making PostgreSQL's nodes and lists, for which C has macros.

use std::ffi::c_void;

use pgrx::IntoDatum;
use pgrx::pg_sys::{self, Node, NodeTag, Oid};

/// A node's structure, and the tag that stands for it.
///
/// # Safety
/// Every node with that tag must be of this type.
pub unsafe trait Tagged {
    const TAG: NodeTag;
}

macro_rules! tagged {
    ($($type:ident: $tag:ident),+ $(,)?) => {$(
        // SAFETY: PostgreSQL names each tag after its structure.
        unsafe impl Tagged for pg_sys::$type {
            const TAG: NodeTag = NodeTag::$tag;
        }
    )+};
}

tagged!(
    BoolExpr: T_BoolExpr,
    Const: T_Const,
    CreateTrigStmt: T_CreateTrigStmt,
    DiscardStmt: T_DiscardStmt,
    FromExpr: T_FromExpr,
    FuncExpr: T_FuncExpr,
    JoinExpr: T_JoinExpr,
    OpExpr: T_OpExpr,
    RelabelType: T_RelabelType,
    SupportRequestSimplify: T_SupportRequestSimplify,
    RawStmt: T_RawStmt,
    RuleStmt: T_RuleStmt,
    TargetEntry: T_TargetEntry,
    Var: T_Var,
);

/// `node`, if it is a `T`.
///
/// # Safety
/// `node` must be NULL, or a node that nothing else changes while the result is in use.
pub unsafe fn cast<'a, T: Tagged>(node: *mut impl Sized) -> Option<&'a mut T> {
    // SAFETY: every node begins with its tag.
    unsafe { (node.cast::<pg_sys::Node>().as_ref()?.type_ == T::TAG).then(|| &mut *node.cast()) }
}

/// # Safety
/// `list` must be a list of pointers. NULL is the empty one.
pub unsafe fn items(list: *const pg_sys::List) -> Vec<*mut c_void> {
    // SAFETY: a list has `length` elements.
    unsafe {
        let Some(list) = list.as_ref() else { return Vec::new() };
        let cells = std::slice::from_raw_parts(list.elements, list.length as usize);
        cells.iter().map(|cell| cell.ptr_value).collect()
    }
}

/// In the current memory context, like all that follows.
pub fn list(items: impl IntoIterator<Item = *mut Node>) -> *mut pg_sys::List {
    // SAFETY: it only stores the pointers.
    items
        .into_iter()
        .fold(std::ptr::null_mut(), |list, item| unsafe { pg_sys::lappend(list, item.cast()) })
}

/// Of a type that is passed by value.
pub fn constant(sql_type: Oid, value: impl IntoDatum) -> *mut Node {
    let (value, collation) = (value.into_datum().expect("it is not null"), pg_sys::InvalidOid);
    // SAFETY: a catalog lookup, and an allocation.
    unsafe {
        assert!(pg_sys::get_typbyval(sql_type));
        let length = pg_sys::get_typlen(sql_type).into();
        pg_sys::makeConst(sql_type, -1, collation, length, value, false, true).cast()
    }
}

/// Of a function that returns bigint and needs no collation.
pub fn bigint_call(function: Oid, arguments: impl IntoIterator<Item = *mut Node>) -> *mut Node {
    let (none, form) = (pg_sys::InvalidOid, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
    // SAFETY: it only stores its arguments.
    unsafe {
        pg_sys::makeFuncExpr(function, pg_sys::INT8OID, list(arguments), none, none, form).cast()
    }
}
