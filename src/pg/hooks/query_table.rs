//! A hook that runs for each table of a query, and can rewrite the query's conditions.

use std::cell::Cell;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, BoolExprType, Oid};

use crate::pg::nodes::node::{cast, items, list};
use crate::pg::nodes::{Builder, Node};
use crate::pg::sys::error;

/// A table that a query names. The planner has pulled views up by now, and has not yet
/// assigned conditions to tables.
pub struct Table<'a> {
    pub oid: Oid,
    /// Its place in the range table.
    pub number: usize,
    pub has_children: bool,
    pub make: Builder<'a>,
    join_tree: *mut pg_sys::Node,
}

type Rewrite<'a, 'f> = &'f dyn Fn(Node<'a>) -> Option<Vec<Node<'a>>>;

impl<'a> Table<'a> {
    /// Offers each condition of the query that is under nothing but AND and OR. Those that
    /// `rewrite` returns for one take its place, joined by AND.
    pub fn rewrite_conditions(&self, rewrite: impl Fn(Node<'a>) -> Option<Vec<Node<'a>>>) {
        // SAFETY: it is the planner's own copy of the query, whose conditions are lists by now.
        unsafe { visit(self.join_tree, &rewrite) }
    }
}

/// # Safety
/// `node` must be part of a join tree whose conditions are lists, and which lasts for `'a`.
unsafe fn visit<'a>(node: *mut pg_sys::Node, rewrite: Rewrite<'a, '_>) {
    // SAFETY: the caller's promise.
    unsafe {
        let all = |conditions: *mut pg_sys::Node| {
            splice(conditions.cast(), &|node| descend(node, rewrite)).cast()
        };
        if let Some(from) = cast::<pg_sys::FromExpr>(node) {
            items(from.fromlist).iter().for_each(|&child| visit(child, rewrite));
            from.quals = all(from.quals);
        } else if let Some(join) = cast::<pg_sys::JoinExpr>(node) {
            visit(join.larg, rewrite);
            visit(join.rarg, rewrite);
            join.quals = all(join.quals);
        }
    }
}

/// The conditions that replace this one, if any do. AND and OR are changed in place, since the
/// planner wants no AND directly under another.
fn descend<'a>(condition: Node<'a>, rewrite: Rewrite<'a, '_>) -> Option<Vec<Node<'a>>> {
    // SAFETY: `Node` never lends out the arguments of AND and OR.
    unsafe {
        let Some(joint) = cast::<pg_sys::BoolExpr>(condition.as_ptr::<pg_sys::Node>()) else {
            return rewrite(condition);
        };
        joint.args = match joint.boolop {
            BoolExprType::AND_EXPR => splice(joint.args, &|arm| descend(arm, rewrite)),
            BoolExprType::OR_EXPR => splice(joint.args, &|arm| {
                Some(vec![Node::new(pg_sys::make_ands_explicit(list(&descend(arm, rewrite)?)))])
            }),
            _ => joint.args,
        };
        None
    }
}

/// Replaces each node of `old` for which `replace` has others. If it has none for any,
/// the result is `old` itself, and nothing is allocated.
///
/// # Safety
/// `old` must be a list of expressions that lasts for `'a`.
unsafe fn splice<'a>(old: *mut pg_sys::List, replace: Rewrite<'a, '_>) -> *mut pg_sys::List {
    // SAFETY: the caller's promise.
    let nodes: &[Node] = unsafe { items(old) };
    let mut new: Option<Vec<Node>> = None;
    for (n, &node) in nodes.iter().enumerate() {
        if let Some(others) = replace(node) {
            new.get_or_insert_with(|| nodes[..n].to_vec()).extend(others);
        } else if let Some(new) = &mut new {
            new.push(node);
        }
    }
    new.map_or(old, |new| list(&new))
}

thread_local! {
    static CALLBACK: Cell<Option<fn(&Table)>> = const { Cell::new(None) };
    static NEXT_HOOK: Cell<pg_sys::get_relation_info_hook_type> = const { Cell::new(None) };
}

/// Has `callback` run for each table of each query from now on.
pub fn on_table(callback: fn(&Table)) {
    if CALLBACK.replace(Some(callback)).is_none() {
        // SAFETY: only this thread uses the hook.
        let next = unsafe { (&raw mut pg_sys::get_relation_info_hook).replace(Some(on_relation)) };
        NEXT_HOOK.set(next);
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_relation(
    root: *mut pg_sys::PlannerInfo,
    oid: Oid,
    has_children: bool,
    table: *mut pg_sys::RelOptInfo,
) {
    let Some(callback) = CALLBACK.get() else { return };
    // SAFETY: the planner's own arguments, and its own memory context.
    unsafe {
        if let Some(next) = NEXT_HOOK.get() {
            error::guard(|| next(root, oid, has_children, table));
        }
        // By the time of a partition, the conditions have been assigned.
        if (*table).reloptkind == pg_sys::RelOptKind::RELOPT_BASEREL {
            let (number, join_tree) = ((*table).relid as usize, (*(*root).parse).jointree.cast());
            callback(&Table { oid, number, has_children, make: Builder::new(), join_tree });
        }
    }
}
