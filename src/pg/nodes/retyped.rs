//! Parses a statement as if some columns had other types, and changes nothing.
//!
//! Trying the real DDL would take exclusive locks. Instead, a parser hook changes the type
//! of each reference to such a column, before operators and functions are chosen for it.

use std::collections::HashMap;
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use pgrx::pg_guard;
use pgrx::pg_sys::{self, ColumnRef, Node, Oid, ParseState, RTEKind};

use super::node::{cast, items};
use super::stored_tree::trees;
use super::tree::Tree;
use crate::pg::catalog::Relation;
use crate::pg::sys::{guarded, memory};

type State = *mut ParseState;

guarded! {
    fn raw_parser(text: *const c_char, mode: pg_sys::RawParseMode::Type) -> *mut pg_sys::List;
    fn transformExpr(state: State, node: *mut Node, kind: pg_sys::ParseExprKind::Type) -> *mut Node;
    fn transformStmt(state: State, node: *mut Node) -> *mut pg_sys::Query;
}

/// The type that a column is taken to have, by its relation and its number.
pub type Retyped = HashMap<(Oid, i16), Oid>;

/// A query as the parser analyzes it. CREATE RULE on `relation` gives its actions, and CREATE
/// TRIGGER nothing. Raises the error that the statement would.
pub fn analyze(relation: &Relation, statement: &CStr, columns: &Retyped) -> Vec<Tree> {
    // SAFETY: the parser's nodes are ours alone, and the trees are copies of them. `columns` outlives
    // the parse states.
    unsafe {
        memory::scratch(|| {
            let analyze = |node: *mut Node, kind: Kind| {
                let state = pg_sys::make_parsestate(null_mut());
                (*state).p_sourcetext = statement.as_ptr();
                (*state).p_post_columnref_hook = Some(retype);
                (*state).p_ref_hook_state = (&raw const columns).cast_mut().cast();
                if kind != Kind::Query {
                    add_old_and_new(state, relation);
                }
                let analyzed = if kind == Kind::Condition {
                    transformExpr(state, node, pg_sys::ParseExprKind::EXPR_KIND_WHERE)
                } else {
                    transformStmt(state, node).cast()
                };
                pg_sys::free_parsestate(state);
                trees(analyzed)
            };
            let parsed = raw_parser(statement.as_ptr(), pg_sys::RawParseMode::RAW_PARSE_DEFAULT);
            let first = items::<*mut Node>(parsed).first().copied().unwrap_or_default();
            let Some(first) = cast::<pg_sys::RawStmt>(first) else { return Vec::new() };
            if let Some(rule) = cast::<pg_sys::RuleStmt>(first.stmt) {
                analyze(rule.whereClause, Kind::Condition);
                items(rule.actions).iter().flat_map(|&item| analyze(item, Kind::Action)).collect()
            } else if let Some(trigger) = cast::<pg_sys::CreateTrigStmt>(first.stmt) {
                analyze(trigger.whenClause, Kind::Condition);
                Vec::new()
            } else {
                analyze(first.stmt, Kind::Query)
            }
        })
    }
}

#[derive(PartialEq)]
enum Kind {
    Query,
    /// Of a rule or a trigger, where `old` and `new` stand for rows of the relation.
    Condition,
    Action,
}

/// # Safety
/// `state` must be a new parse state.
unsafe fn add_old_and_new(state: State, relation: &Relation) {
    let (relation, lock) = (relation.as_ptr(), pg_sys::AccessShareLock as _);
    for name in [c"old", c"new"] {
        // SAFETY: the relation is open under this lock.
        unsafe {
            let alias = pg_sys::makeAlias(name.as_ptr(), null_mut());
            let item =
                pg_sys::addRangeTableEntryForRelation(state, relation, lock, alias, false, false);
            pg_sys::addNSItemToQuery(state, item, false, true, false);
        }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn retype(state: State, _it: *mut ColumnRef, new: *mut Node) -> *mut Node {
    // SAFETY: the parser has just made `new`, and `analyze` set the hook's state.
    unsafe {
        if let Some(var) = cast::<pg_sys::Var>(new) {
            let columns = *(*state).p_ref_hook_state.cast::<&Retyped>();
            if let Some(new_type) = new_type(state, var, 0, columns) {
                (var.vartype, var.vartypmod) = (new_type, -1);
            }
        }
    }
    null_mut()
}

/// For a column that is seen from `levels` queries further in than its own `varlevelsup` counts from.
///
/// # Safety
/// `state` must be the parse state that the column has been resolved in.
unsafe fn new_type(state: State, var: &pg_sys::Var, levels: u32, columns: &Retyped) -> Option<Oid> {
    let levels = levels + var.varlevelsup;
    // SAFETY: each kind of entry has its own fields set, and a join has an expression for each column.
    unsafe {
        let source = &*pg_sys::GetRTEByRangeTablePosn(state, var.varno as _, levels as _);
        let relation = match source.rtekind {
            // A column that USING has merged.
            RTEKind::RTE_JOIN => {
                let merged =
                    items::<*mut Node>(source.joinaliasvars).get((var.varattno - 1) as usize)?;
                let sides = items::<*mut pg_sys::Var>(pg_sys::pull_var_clause(*merged, 0));
                return sides.iter().find_map(|side| new_type(state, &**side, levels, columns));
            }
            RTEKind::RTE_FUNCTION => {
                let call = *items::<*mut pg_sys::RangeTblFunction>(source.functions).first()?;
                pg_sys::get_typ_typrelid(pg_sys::exprType((*call).funcexpr))
            }
            _ => source.relid,
        };
        columns.get(&(relation, var.varattno)).copied()
    }
}
