//! Reading PostgreSQL's nodes and lists, for which C has macros.

use std::ffi::c_void;

use pgrx::pg_sys::{self, NodeTag};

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
    CreateTrigStmt: T_CreateTrigStmt,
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
