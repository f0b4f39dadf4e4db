//! Reading and making PostgreSQL's nodes and lists, for which C has macros.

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
/// `list` must be a list of nodes that stays as it is while the result is in use. NULL is
/// the empty one.
pub unsafe fn items<'a>(list: *const pg_sys::List) -> &'a [*mut Node] {
    const { assert!(size_of::<pg_sys::ListCell>() == size_of::<*mut Node>()) };
    // SAFETY: a list has `length` cells, and each is a union of the pointer's size.
    unsafe {
        let Some(list) = list.as_ref() else { return &[] };
        std::slice::from_raw_parts(list.elements.cast(), list.length as usize)
    }
}

/// Replaces each node of `old` for which `replace` has others. If it has none for any,
/// the result is `old` itself, and nothing is allocated.
///
/// # Safety
/// As for [`items`].
pub unsafe fn splice(
    old: *mut pg_sys::List,
    replace: impl Fn(*mut Node) -> Option<Vec<*mut Node>>,
) -> *mut pg_sys::List {
    // SAFETY: the caller's promise.
    let nodes = unsafe { items(old) };
    let mut new: Option<Vec<*mut Node>> = None;
    for (n, &node) in nodes.iter().enumerate() {
        if let Some(others) = replace(node) {
            new.get_or_insert_with(|| nodes[..n].to_vec()).extend(others);
        } else if let Some(new) = &mut new {
            new.push(node);
        }
    }
    new.map_or(old, list)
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
