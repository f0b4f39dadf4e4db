//! Turns `snowflake_timestamp(id) > x` into a condition on `id`, which an index or a
//! partition bound can serve.
//!
//! An ID's time never falls as the ID rises. So for each `x` there is a first ID whose time is
//! after it, and the two conditions hold for exactly the same IDs. The new one replaces
//! the old. Keeping both would double the cost of each row, and make the planner count the
//! condition twice in its estimate.
//!
//! The hook runs for each table of a query, after views are pulled up and before conditions
//! are assigned to tables. It is installed by the first query that uses the function, so a
//! connection that never does pays nothing, and it allocates nothing for other queries.

use std::cell::{Cell, RefCell};

use pgrx::pg_sys::{self, BoolExprType, Node, Oid};
use pgrx::{FromDatum, pg_guard};

use super::{internal_function, may_execute};
use crate::generator::database_layout;
use crate::id::Id;
use crate::id::layout::Layout;
use crate::id::time::POSTGRES_EPOCH;
use crate::pg::indexed::is_indexed_by;
use crate::pg::node::{bigint_call, cast, constant, items, list, splice};
use crate::settings;

/// The B-tree family of date, timestamp and timestamptz.
const DATETIME_OPS: Oid = Oid::from_u32(434);
const INT8_AT_LEAST: Oid = Oid::from_u32(415);
const INT8_AT_MOST: Oid = Oid::from_u32(414);

thread_local! {
    /// The forms of `snowflake_timestamp` that this backend has planned.
    static FUNCTIONS: RefCell<Vec<Oid>> = const { RefCell::new(Vec::new()) };
    static NEXT_HOOK: Cell<pg_sys::get_relation_info_hook_type> = const { Cell::new(None) };
}

pub fn note_use(function: Oid) {
    FUNCTIONS.with_borrow_mut(|functions| {
        if functions.is_empty() {
            // SAFETY: only this thread uses the hook.
            NEXT_HOOK
                .set(unsafe { (&raw mut pg_sys::get_relation_info_hook).replace(Some(on_table)) });
        }
        if !functions.contains(&function) {
            functions.push(function);
        }
    });
}

/// How a time limits IDs: from below or from above, and whether that time itself counts.
#[derive(Clone, Copy)]
pub struct Side {
    pub is_lower: bool,
    pub or_equal: bool,
}

impl Side {
    /// The outermost ID that is within the limit, if any is. A bound that is itself
    /// within it lets the planner prune the partition next to it.
    #[inline]
    pub fn bound(self, layout: &Layout, micros: i64) -> Option<Id> {
        let micros = micros.saturating_sub((self.is_lower == self.or_equal).into());
        let time = POSTGRES_EPOCH.plus(micros.div_euclid(1000));
        if self.is_lower { layout.first_id_after(time) } else { layout.last_id_at(time) }
    }
}

#[pg_guard]
unsafe extern "C-unwind" fn on_table(
    root: *mut pg_sys::PlannerInfo,
    oid: Oid,
    has_children: bool,
    table: *mut pg_sys::RelOptInfo,
) {
    // SAFETY: the planner's own arguments, and its own copy of the query.
    unsafe {
        if let Some(next) = NEXT_HOOK.get() {
            pg_sys::ffi::pg_guard_ffi_boundary(|| next(root, oid, has_children, table));
        }
        // By the time of a partition, the conditions have been assigned.
        if settings::ENABLE_TIME_FILTERS.get()
            && (*table).reloptkind == pg_sys::RelOptKind::RELOPT_BASEREL
        {
            Table { number: (*table).relid, oid, has_children }
                .visit((*(*root).parse).jointree.cast());
        }
    }
}

struct Table {
    /// Its place in the range table.
    number: pg_sys::Index,
    oid: Oid,
    has_children: bool,
}

/// A comparison of `snowflake_timestamp(id [, layout])` with a time.
struct Filter {
    function: Oid,
    id: *mut Node,
    layout: Option<*mut Node>,
    strategy: u32,
    time: *mut Node,
    time_type: Oid,
}

// SAFETY, for all that follows: each pointer is NULL or leads into the query that is being
// planned, whose conditions are lists by now.
impl Table {
    unsafe fn visit(&self, node: *mut Node) {
        // SAFETY: see above.
        unsafe {
            if let Some(from) = cast::<pg_sys::FromExpr>(node) {
                items(from.fromlist).iter().for_each(|&child| self.visit(child));
                from.quals = self.rewrite_all(from.quals.cast()).cast();
            } else if let Some(join) = cast::<pg_sys::JoinExpr>(node) {
                self.visit(join.larg);
                self.visit(join.rarg);
                join.quals = self.rewrite_all(join.quals.cast()).cast();
            }
        }
    }

    /// For conditions that must all hold. The planner wants no AND directly under another.
    unsafe fn rewrite_all(&self, conditions: *mut pg_sys::List) -> *mut pg_sys::List {
        // SAFETY: see above.
        unsafe { splice(conditions, |condition| self.rewrite(condition)) }
    }

    /// The conditions that replace this one, if any do. AND and OR are changed in place.
    unsafe fn rewrite(&self, condition: *mut Node) -> Option<Vec<*mut Node>> {
        // SAFETY: see above.
        unsafe {
            let Some(joint) = cast::<pg_sys::BoolExpr>(condition) else {
                return self.filter_in(condition)?.on_id(condition);
            };
            joint.args = match joint.boolop {
                BoolExprType::AND_EXPR => self.rewrite_all(joint.args),
                BoolExprType::OR_EXPR => splice(joint.args, |arm| {
                    Some(vec![pg_sys::make_ands_explicit(list(self.rewrite(arm)?)).cast()])
                }),
                _ => joint.args,
            };
            None
        }
    }

    unsafe fn filter_in(&self, condition: *mut Node) -> Option<Filter> {
        // SAFETY: see above.
        unsafe {
            let comparison = cast::<pg_sys::OpExpr>(condition)?;
            let [left, right] = items(comparison.args)[..] else { return None };
            let ours = |side| {
                cast::<pg_sys::FuncExpr>(side)
                    .filter(|call| FUNCTIONS.with_borrow(|known| known.contains(&call.funcid)))
            };
            let (call, time, is_reversed) = ours(left)
                .map(|call| (call, right, false))
                .or_else(|| Some((ours(right)?, left, true)))?;

            let arguments = items(call.args);
            let id = *arguments.first()?;
            let column = cast::<pg_sys::Var>(
                cast::<pg_sys::RelabelType>(id).map_or(id, |domain| domain.arg.cast()),
            )?;
            if column.varno as i64 != i64::from(self.number)
                || pg_sys::contain_var_clause(time)
                || pg_sys::contain_volatile_functions(time)
                || pg_sys::contain_subplans(time)
                || arguments.len() > 1 && is_indexed_by(self.oid, self.has_children, call.funcid)
            {
                return None;
            }
            let strategy =
                match pg_sys::get_op_opfamily_strategy(comparison.opno, DATETIME_OPS) as u32 {
                    0 => return None,
                    strategy if is_reversed => pg_sys::BTMaxStrategyNumber + 1 - strategy,
                    strategy => strategy,
                };
            let (layout, time_type) = (arguments.get(1).copied(), pg_sys::exprType(time));
            Some(Filter { function: call.funcid, id, layout, strategy, time, time_type })
        }
    }
}

impl Filter {
    /// Conditions that together equal `original`. `None` where that would raise an error.
    unsafe fn on_id(&self, original: *mut Node) -> Option<Vec<*mut Node>> {
        // SAFETY: see above.
        unsafe {
            let layout = self.layout().filter(|_| may_execute(self.function))?;
            let compare = |operator, bound: *mut Node| {
                let (id, none) =
                    (pg_sys::copyObjectImpl(self.id.cast()).cast(), pg_sys::InvalidOid);
                let node = pg_sys::make_opclause(
                    operator,
                    pg_sys::BOOLOID,
                    false,
                    id,
                    bound.cast(),
                    none,
                    none,
                );
                pg_sys::set_opfuncid(node.cast());
                node.cast::<Node>()
            };
            let from = |or_equal| {
                Some(compare(
                    INT8_AT_LEAST,
                    self.bound(&layout, Side { is_lower: true, or_equal })?,
                ))
            };
            let up_to = |or_equal| {
                Some(compare(
                    INT8_AT_MOST,
                    self.bound(&layout, Side { is_lower: false, or_equal })?,
                ))
            };
            // A number that is no ID must still raise its error, and not pass for one.
            let unless_foreign = |operator, limit: i64| {
                let is_id = compare(operator, constant(pg_sys::INT8OID, limit));
                pg_sys::makeBoolExpr(BoolExprType::OR_EXPR, list([is_id, original]), -1).cast()
            };
            let top = layout.top_id().get();
            let guard = (top < i64::MAX).then(|| unless_foreign(INT8_AT_MOST, top));
            Some(match self.strategy {
                pg_sys::BTLessStrategyNumber => {
                    vec![up_to(false)?, unless_foreign(INT8_AT_LEAST, 0)]
                }
                pg_sys::BTLessEqualStrategyNumber => {
                    vec![up_to(true)?, unless_foreign(INT8_AT_LEAST, 0)]
                }
                pg_sys::BTEqualStrategyNumber => vec![from(true)?, up_to(true)?],
                pg_sys::BTGreaterEqualStrategyNumber => {
                    guard.into_iter().chain([from(true)?]).collect()
                }
                _ => guard.into_iter().chain([from(false)?]).collect(),
            })
        }
    }

    unsafe fn layout(&self) -> Option<Layout> {
        let Some(text) = self.layout else { return database_layout().ok() };
        // SAFETY: see above. The argument is text.
        let text = unsafe {
            let text = cast::<pg_sys::Const>(text)?;
            <&[u8]>::from_datum(text.constvalue, text.constisnull)?
        };
        String::from_utf8_lossy(text).parse().ok()
    }

    /// An expression for [`Side::bound`], or its value if that can never change. Without a
    /// bound it is NULL, which among conditions joined by AND and OR is as good as false.
    unsafe fn bound(&self, layout: &Layout, side: Side) -> Option<*mut Node> {
        // SAFETY: see above.
        unsafe {
            if let Some(time) = cast::<pg_sys::Const>(self.time)
                && self.time_type == pg_sys::TIMESTAMPTZOID
                && self.layout.is_some()
                && !time.constisnull
                && let Some(id) = side.bound(layout, time.constvalue.value() as i64)
            {
                return Some(constant(pg_sys::INT8OID, id.get()));
            }
            let types = [self.time_type, pg_sys::BOOLOID, pg_sys::BOOLOID, pg_sys::TEXTOID];
            let flags = [side.is_lower, side.or_equal].map(|flag| constant(pg_sys::BOOLOID, flag));
            let arguments: Vec<_> =
                [self.time].into_iter().chain(flags).chain(self.layout).collect();
            let function = internal_function(c"id_bound", &types[..arguments.len()])?;
            Some(bigint_call(
                function,
                arguments.into_iter().map(|node| pg_sys::copyObjectImpl(node.cast()).cast()),
            ))
        }
    }
}
