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

use std::cell::RefCell;

use pgrx::pg_sys::{BOOLOID, TEXTOID};

use super::indexed::is_indexed_by;
use super::internal_function;
use crate::generator::binding::database_layout;
use crate::id::{Id, Layout, POSTGRES_EPOCH};
use crate::pg::catalog::Comparison;
use crate::pg::hooks::query_table::Table;
use crate::pg::nodes::node::{Builder, Expr};
use crate::pg::{Node, Oid, catalog, query_table, role};
use crate::settings;

/// The B-tree family of date, timestamp and timestamptz.
const DATETIME_OPS: Oid = Oid::from_u32(434);
const INT8_AT_LEAST: Oid = Oid::from_u32(415);
const INT8_AT_MOST: Oid = Oid::from_u32(414);

thread_local! {
    /// The forms of `snowflake_timestamp` that this backend has planned.
    static FUNCTIONS: RefCell<Vec<Oid>> = const { RefCell::new(Vec::new()) };
}

pub fn note_use(function: Oid) {
    FUNCTIONS.with_borrow_mut(|functions| {
        if !functions.contains(&function) {
            functions.push(function);
        }
    });
    query_table::on_table(|table| {
        if settings::ENABLE_TIME_FILTERS.get() {
            table.rewrite_conditions(|condition| Filter::find(table, condition)?.on_id(condition));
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

/// `snowflake_timestamp(id [, layout])`, compared with a time on its right.
struct Filter<'a> {
    function: Oid,
    id: Node<'a>,
    layout: Option<Node<'a>>,
    comparison: Comparison,
    time: Node<'a>,
    make: Builder<'a>,
}

impl<'a> Filter<'a> {
    /// `condition` as a filter, if it is one on a column of `table`.
    fn find(table: &Table<'a>, condition: Node<'a>) -> Option<Self> {
        let Expr::Operator(operator, &[left, right]) = condition.expr() else {
            return None;
        };
        let ((function, arguments), time, is_reversed) = match our_call(left) {
            Some(call) => (call, right, false),
            None => (our_call(right)?, left, true),
        };
        let (id, layout) = (*arguments.first()?, arguments.get(1).copied());
        let column = if let Expr::Relabel(domain) = id.expr() { domain } else { id };
        if !matches!(column.expr(), Expr::Column(number) if number == table.number)
            || !time.is_fixed_for_scan()
            // An index or a partition key on the call serves only the condition as it was written.
            || layout.is_some() && is_indexed_by(table, function)
        {
            return None;
        }
        let comparison = catalog::comparison_of(operator, DATETIME_OPS)?;
        let comparison = if is_reversed { comparison.reversed() } else { comparison };
        Some(Self { function, id, layout, comparison, time, make: table.make })
    }

    /// Conditions that together equal `original`. `None` where that would raise an error.
    fn on_id(&self, original: Node<'a>) -> Option<Vec<Node<'a>>> {
        let (layout, make) =
            (self.layout().filter(|_| role::may_execute(self.function))?, self.make);
        let compare = |operator, bound| make.operator(operator, make.copy(self.id), bound);
        let limit = |is_lower, or_equal| {
            let operator = if is_lower { INT8_AT_LEAST } else { INT8_AT_MOST };
            Some(compare(operator, self.bound(&layout, Side { is_lower, or_equal })?))
        };
        let (from, up_to) = (|or_equal| limit(true, or_equal), |or_equal| limit(false, or_equal));

        // A number that is no ID must still raise its error, and an old serial key must not match.
        let first = if self.layout.is_some() { Id::LOWEST } else { layout.first_dated_id() };
        let unless_foreign = |operator, id| make.or(compare(operator, make.bigint(id)), original);
        let top = layout.top_id().get();
        let not_below = || unless_foreign(INT8_AT_LEAST, first.get());
        let not_above = (top < i64::MAX).then(|| unless_foreign(INT8_AT_MOST, top)).into_iter();
        Some(match self.comparison {
            Comparison::Less => vec![up_to(false)?, not_below()],
            Comparison::AtMost => vec![up_to(true)?, not_below()],
            Comparison::Equal => vec![from(true)?, up_to(true)?],
            Comparison::AtLeast => not_above.chain([from(true)?]).collect(),
            Comparison::Greater => not_above.chain([from(false)?]).collect(),
        })
    }

    fn layout(&self) -> Option<Layout> {
        let Some(text) = self.layout else { return database_layout().ok() };
        String::from_utf8_lossy(text.constant()?.text()?).parse().ok()
    }

    /// An expression for [`Side::bound`], or its value if that can never change. Without a
    /// bound it is NULL, which among conditions joined by AND and OR is as good as false.
    fn bound(&self, layout: &Layout, side: Side) -> Option<Node<'a>> {
        let make = self.make;
        if self.layout.is_some()
            && let Some(micros) = self.time.constant().and_then(|time| time.instant())
            && let Some(id) = side.bound(layout, micros)
        {
            return Some(make.bigint(id.get()));
        }
        let mut arguments =
            vec![make.copy(self.time), make.boolean(side.is_lower), make.boolean(side.or_equal)];
        arguments.extend(self.layout.map(|layout| make.copy(layout)));
        let types = [self.time.sql_type(), BOOLOID, BOOLOID, TEXTOID];
        Some(make.call(internal_function(c"id_bound", &types[..arguments.len()])?, &arguments))
    }
}

/// The function and its arguments, if `node` calls `snowflake_timestamp`.
fn our_call(node: Node<'_>) -> Option<(Oid, &[Node<'_>])> {
    let Expr::Call(function, arguments) = node.expr() else { return None };
    FUNCTIONS.with_borrow(|known| known.contains(&function)).then_some((function, arguments))
}
