//! The expressions that a table's indexes and partition key serve.
//!
//! They are read from the catalog, with no lock on the table, since the planner locks only the
//! partitions that it does not prune.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Oid};

use super::node::{Builder, Node, items, oids};
use crate::pg::catalog::Relation;
use crate::pg::sys::guarded;
use crate::pg::xact::Mode;

guarded! {
    fn find_all_inheritors(parent: Oid, lock: pg_sys::LOCKMODE, counts: *mut *mut pg_sys::List) -> *mut pg_sys::List;
    fn eval_const_expressions(root: *mut pg_sys::PlannerInfo, tree: *mut pg_sys::Node) -> *mut pg_sys::Node;
}

/// A catalog, its index by table, the column of that, and the columns that hold expressions.
const SOURCES: [(Oid, Oid, i16, &[&CStr]); 2] = [
    (pg_sys::IndexRelationId, Oid::from_u32(2678), 2, &[c"indexprs", c"indpred"]),
    (Oid::from_u32(3350), Oid::from_u32(3351), 1, &[c"partexprs"]),
];

/// The table, and its partitions or children at every depth.
pub fn family(table: Oid) -> Vec<Oid> {
    // SAFETY: it returns a list of OIDs.
    unsafe { oids(find_all_inheritors(table, pg_sys::NoLock as _, null_mut())) }
}

/// As the planner matches them: with SQL functions inlined, and constants folded.
pub fn expressions<'a>(table: Oid, _memory: Builder<'a>) -> Vec<Node<'a>> {
    let mut trees = Vec::new();
    for (catalog, index, key, columns) in SOURCES {
        // SAFETY: the index begins with that column, and the others are of type pg_node_tree.
        Relation::with(catalog, Mode::AccessShare, |rows| unsafe {
            rows.scan(Some(index), &[(key, table)], |row| {
                for name in columns {
                    let text = row.get(pg_sys::get_attnum(catalog, name.as_ptr()) as _);
                    let text = text.map(|text| pg_sys::text_to_cstring(text.cast_mut_ptr()));
                    trees.extend(text.map(|text| pg_sys::stringToNode(text)));
                }
            });
        });
    }
    // SAFETY: each is an expression or a list of them, in the builder's memory.
    let simplified = |tree: *mut _| unsafe {
        let tree = eval_const_expressions(null_mut(), <*mut _>::cast(tree));
        if (*tree).type_ == pg_sys::NodeTag::T_List {
            items(tree.cast()).to_vec()
        } else {
            vec![Node::new(tree)]
        }
    };
    trees.into_iter().flat_map(simplified).collect()
}
