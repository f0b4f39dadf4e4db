//! Copies PostgreSQL's nodes into [`Tree`]s. Its own walkers find the parts of each node, so a
//! kind of node that is not named here is still looked into.

use std::ffi::c_void;
use std::mem::take;

use pgrx::pg_guard;
use pgrx::pg_sys::CoercionForm::{COERCE_EXPLICIT_CAST, COERCE_IMPLICIT_CAST};
use pgrx::pg_sys::ParamKind::PARAM_EXTERN;
use pgrx::pg_sys::{self, Node, NodeTag, Oid, RTEKind, SubLinkType};

use super::node::{cast, items};
use super::tree::{Bound, Kind, Query, Source, SourceKind, Tree};
use crate::pg::catalog::values::Field;
use crate::pg::catalog::{Reader, StoredTree, Type, types};
use crate::pg::sys::{memory, text, wait};

const NO_TYPE: Type = Type { oid: Oid::INVALID, modifier: -1 };

impl StoredTree {
    /// Its one expression or query, or each of a list.
    pub fn read(&self) -> Vec<Tree> {
        // SAFETY: PostgreSQL wrote the text.
        self.with_node(|node| unsafe { trees(node) })
    }

    /// `None` unless it is a partition's bound.
    pub fn bound(&self) -> Option<Bound> {
        // SAFETY: PostgreSQL wrote the text. A range's ends have a datum for each column.
        self.with_node(|node| unsafe {
            let bound = cast::<pg_sys::PartitionBoundSpec>(node)?;
            let end =
                |list| one((**items::<*mut pg_sys::PartitionRangeDatum>(list).first()?).value);
            Some(match bound.strategy as u8 {
                _ if bound.is_default => Bound::Default,
                b'r' => Bound::Range(end(bound.lowerdatums), end(bound.upperdatums)),
                b'l' => Bound::List(trees(bound.listdatums)),
                _ => Bound::Hash,
            })
        })
    }

    fn with_node<T>(&self, work: impl FnOnce(*mut Node) -> T) -> T {
        // SAFETY: PostgreSQL wrote the text, and both callers copy what they need of the nodes.
        unsafe { memory::scratch(|| work(pg_sys::stringToNode(self.0.as_ptr()).cast())) }
    }
}

// SAFETY, for all that follows: each pointer is NULL, or leads to a node as parse analysis leaves
// it. None is changed.

/// The node, or each item of a list at any depth.
pub(in crate::pg) unsafe fn trees(node: *mut impl Sized) -> Vec<Tree> {
    let node = node.cast::<Node>();
    // SAFETY: see above.
    unsafe {
        match node.as_ref().map(|node| node.type_) {
            None => Vec::new(),
            Some(NodeTag::T_List) => {
                items::<*mut Node>(node.cast()).iter().flat_map(|item| trees(*item)).collect()
            }
            Some(NodeTag::T_TargetEntry) => {
                let value = (*node.cast::<pg_sys::TargetEntry>()).expr.cast();
                Vec::from_iter(one(value).map(|tree| Tree { sql_type: type_of(value), ..tree }))
            }
            Some(NodeTag::T_CaseWhen) => parts(node),
            Some(tag) => vec![tree(node, tag)],
        }
    }
}

unsafe fn one(node: *mut impl Sized) -> Option<Tree> {
    // SAFETY: see above.
    unsafe { trees(node) }.pop()
}

#[pg_guard]
unsafe extern "C-unwind" fn collect(node: *mut Node, found: *mut c_void) -> bool {
    // SAFETY: see above. The walker passes on the vector that it was given.
    unsafe { (*found.cast::<Vec<Tree>>()).extend(trees(node)) };
    false
}

unsafe fn parts(node: *mut Node) -> Vec<Tree> {
    let mut found = Vec::new();
    // SAFETY: see above.
    unsafe { pg_sys::expression_tree_walker(node, Some(collect), (&raw mut found).cast()) };
    found
}

unsafe fn tree(node: *mut Node, tag: NodeTag) -> Tree {
    use NodeTag::*;

    wait::check_depth();
    let is_cast = |form| [COERCE_EXPLICIT_CAST, COERCE_IMPLICIT_CAST].contains(&form);
    let cast = |form| if form == COERCE_IMPLICIT_CAST { Kind::ImplicitCast } else { Kind::Cast };
    // SAFETY: see above. Each tag stands for the structure of its name.
    unsafe {
        let kind = match tag {
            T_Query => return untyped(Kind::Query(Box::new(query(node.cast()))), Vec::new()),
            T_Var => {
                let var = &*node.cast::<pg_sys::Var>();
                let source = (var.varno as usize).wrapping_sub(1);
                Kind::Column(var.varlevelsup as _, source, var.varattno)
            }
            T_Const if (*node.cast::<pg_sys::Const>()).constisnull => Kind::Null,
            T_Const => Kind::Constant(constant(&*node.cast())),
            T_Param => match *node.cast::<pg_sys::Param>() {
                it if it.paramkind == PARAM_EXTERN => Kind::Parameter(it.paramid as usize - 1),
                _ => Kind::Other,
            },
            T_FuncExpr => match *node.cast::<pg_sys::FuncExpr>() {
                call if is_cast(call.funcformat) => cast(call.funcformat),
                call if call.funcretset => Kind::SetCall(call.funcid),
                call => Kind::Call(call.funcid),
            },
            T_OpExpr => {
                let operator = (*node.cast::<pg_sys::OpExpr>()).opno;
                Kind::Operator(operator, pg_sys::get_opcode(operator))
            }
            T_Aggref => Kind::Aggregate((*node.cast::<pg_sys::Aggref>()).aggfnoid),
            T_WindowFunc => Kind::Aggregate((*node.cast::<pg_sys::WindowFunc>()).winfnoid),
            T_RelabelType => cast((*node.cast::<pg_sys::RelabelType>()).relabelformat),
            T_CoerceViaIO => cast((*node.cast::<pg_sys::CoerceViaIO>()).coerceformat),
            T_ArrayCoerceExpr => cast((*node.cast::<pg_sys::ArrayCoerceExpr>()).coerceformat),
            T_CoerceToDomain => cast((*node.cast::<pg_sys::CoerceToDomain>()).coercionformat),
            T_FieldSelect => Kind::Field((*node.cast::<pg_sys::FieldSelect>()).fieldnum),
            T_RowExpr => Kind::Row,
            T_CaseExpr => Kind::Case,
            T_BoolExpr => match (*node.cast::<pg_sys::BoolExpr>()).boolop {
                pg_sys::BoolExprType::AND_EXPR => Kind::And,
                pg_sys::BoolExprType::OR_EXPR => Kind::Or,
                _ => Kind::Other,
            },
            T_SubLink => match (*node.cast::<pg_sys::SubLink>()).subLinkType {
                SubLinkType::EXPR_SUBLINK | SubLinkType::ARRAY_SUBLINK => Kind::Subquery,
                _ => return untyped(Kind::Other, parts(node)),
            },
            T_CoalesceExpr | T_MinMaxExpr | T_NullIfExpr | T_NullTest | T_BooleanTest
            | T_DistinctExpr => Kind::SeesNulls,
            T_SubscriptingRef => Kind::Subscript,
            T_ArrayExpr | T_CollateExpr | T_NamedArgExpr | T_ScalarArrayOpExpr => Kind::Other,
            _ => return untyped(Kind::Other, parts(node)),
        };
        Tree { sql_type: type_of(node), kind, parts: parts(node) }
    }
}

unsafe fn type_of(expression: *mut Node) -> Type {
    // SAFETY: see above.
    unsafe { Type { oid: pg_sys::exprType(expression), modifier: pg_sys::exprTypmod(expression) } }
}

fn untyped(kind: Kind, parts: Vec<Tree>) -> Tree {
    Tree { sql_type: NO_TYPE, kind, parts }
}

unsafe fn constant(constant: &pg_sys::Const) -> Option<String> {
    if !types::is_built_in(constant.consttype) {
        return None;
    }
    // A name would depend on the search path, and its number is what counts.
    let is_name = constant.consttype == pg_sys::REGCLASSOID;
    let mut reader = Reader::new(if is_name { pg_sys::OIDOID } else { constant.consttype });
    // SAFETY: the value is of that type.
    let field = unsafe { reader.read(constant.constvalue) };
    if let Field::Text(text) = field { Some(text) } else { None }
}

unsafe fn query(query: *mut pg_sys::Query) -> Query {
    // SAFETY: see above. The lists hold what their names say.
    unsafe {
        // A copy, whose lists can be taken.
        let mut query = *query;
        let entries = items::<*mut pg_sys::RangeTblEntry>(query.rtable);
        let target =
            (query.resultRelation as usize).checked_sub(1).map(|place| (*entries[place]).relid);
        let with = items::<*mut pg_sys::CommonTableExpr>(query.cteList).iter();
        let with = with
            .filter_map(|&named| Some((text::from_c((*named).ctename)?, one((*named).ctequery)?)));

        // What is read here is taken out of the copy, and the walker finds the rest.
        let (listed, returned) = (take(&mut query.targetList), take(&mut query.returningList));
        let (mut lists, mut rest, mut condition) = (vec![listed], Vec::new(), None);
        if let Some(from) = take(&mut query.jointree).as_ref() {
            (rest, condition) = (trees(from.fromlist), one(from.quals));
        }
        if let Some(clause) = take(&mut query.onConflict).as_ref() {
            lists.push(clause.onConflictSet);
            rest.extend(trees(clause.onConflictWhere));
        }
        #[cfg(not(feature = "pg14"))]
        for &action in items::<*mut pg_sys::MergeAction>(take::<*mut _>(&mut query.mergeActionList))
        {
            lists.push((*action).targetList);
            rest.extend(trees((*action).qual));
        }
        let lists = lists.into_iter().filter(|_| target.is_some());
        let assigned = lists.flat_map(|list| items::<*mut pg_sys::TargetEntry>(list));
        let assignments =
            assigned.filter_map(|&entry| Some(((*entry).resno, one((*entry).expr)?))).collect();
        // Its arms are in the range table too, and there they do not nest.
        let is_set_operation = !take(&mut query.setOperations).is_null();
        let flags = pg_sys::QTW_IGNORE_RANGE_TABLE | pg_sys::QTW_IGNORE_CTE_SUBQUERIES;
        pg_sys::query_tree_walker(&mut query, Some(collect), (&raw mut rest).cast(), flags as _);
        Query {
            sources: entries.iter().map(|&entry| source(&*entry)).collect(),
            with: with.collect(),
            outputs: trees(if target.is_some() { returned } else { listed }),
            target,
            assignments,
            condition,
            rest,
            is_set_operation,
        }
    }
}

unsafe fn source(entry: &pg_sys::RangeTblEntry) -> Source {
    // SAFETY: see above. Each kind of entry has its own fields set.
    unsafe {
        // A dropped column of a join is NULL, and keeps its place.
        let item = |node: &*mut Node| one(*node).unwrap_or(untyped(Kind::Other, Vec::new()));
        let row =
            |list: *mut pg_sys::List| untyped(Kind::Row, items(list).iter().map(item).collect());
        let (kind, trees) = match entry.rtekind {
            RTEKind::RTE_RELATION => (SourceKind::Relation(entry.relid), trees(entry.tablesample)),
            RTEKind::RTE_SUBQUERY => (SourceKind::Subquery, trees(entry.subquery)),
            RTEKind::RTE_CTE => {
                let name = text::from_c(entry.ctename).unwrap_or_default();
                (SourceKind::With(name, entry.ctelevelsup as _), Vec::new())
            }
            RTEKind::RTE_JOIN => (SourceKind::Join, vec![row(entry.joinaliasvars)]),
            RTEKind::RTE_VALUES => {
                (SourceKind::Rows, items(entry.values_lists).iter().copied().map(row).collect())
            }
            #[cfg(feature = "pg18")]
            RTEKind::RTE_GROUP => (SourceKind::Rows, vec![row(entry.groupexprs)]),
            RTEKind::RTE_FUNCTION => {
                let calls = items::<*mut pg_sys::RangeTblFunction>(entry.functions).iter();
                (SourceKind::Functions, calls.flat_map(|&call| trees((*call).funcexpr)).collect())
            }
            _ => (SourceKind::Functions, trees(entry.tablefunc)),
        };
        Source { kind, is_in_from: entry.inFromCl, trees }
    }
}
