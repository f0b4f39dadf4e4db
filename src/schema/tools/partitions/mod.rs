//! Partitions by time: making, listing and retiring them.

mod create;
mod periods;
mod retire;
mod table;

use std::collections::HashSet;

use self::create::Plan;
pub use self::retire::Fate;
use self::table::Table;
use crate::generator::binding::database_layout;
use crate::id::Id;
use crate::id::layout::Layout;
use crate::pg::sys::datetime::{Instant, Interval};
use crate::pg::xact::lock::Lock;
use crate::pg::xact::{guc, role, subtransaction};
use crate::pg::{Oid, catalog, spi};
use crate::schema::catalog::links::Links;
use crate::schema::ddl;
use crate::schema::exec::locks::Locker;
use crate::schema::exec::owner;
use crate::schema::exec::session::Session;
use crate::schema::refusal::Refusal;

/// A row of `snowflake_partitions`. A default partition has no times.
pub struct Listed {
    pub parent: Oid,
    pub partition: Oid,
    pub times: Option<[Instant; 2]>,
}

pub fn create(
    session: &Session,
    table: Oid,
    every: Interval,
    [since, until]: [Instant; 2],
    zone: &str,
    is_dry_run: bool,
) -> Vec<String> {
    let periods = periods::covering(every, since, until, zone);
    carry_out(session, table, is_dry_run, || create::plan(table, &layout(), &periods))
}

pub fn retire(
    session: &Session,
    table: Oid,
    before: Instant,
    fate: Fate,
    is_dry_run: bool,
) -> Vec<String> {
    if !before.is_finite() {
        Refusal::InfiniteTime.raise();
    }
    carry_out(session, table, is_dry_run, || {
        retire::plan(session, table, &layout(), before.millis(), fate)
    })
}

pub fn rename_index(session: &Session, root: Oid, partition: Oid, name: &str) {
    session.run(&ddl::indexes::rename(root, partition, name));
}

pub fn list(session: &Session) -> Vec<Listed> {
    spi::at_one_moment(|| {
        let columns: HashSet<_> = retire::id_columns(session, &Links::read()).into_iter().collect();
        let mut rows = Vec::new();
        for table in Table::keys().into_iter().filter(|key| columns.contains(key)).map(Table::read)
        {
            let ranges = table
                .ranges
                .iter()
                .map(|(partition, ids)| (partition.id, Some([ids.start, ids.end].map(time_of))));
            let all = ranges.chain(table.default.map(|default| (default, None)));
            rows.extend(all.map(|(partition, times)| Listed {
                parent: table.key.table,
                partition,
                times,
            }));
        }
        rows
    })
}

fn carry_out(
    session: &Session,
    table: Oid,
    is_dry_run: bool,
    plan: impl Fn() -> Plan,
) -> Vec<String> {
    let plan = || spi::at_one_moment(&plan);
    let plan = if is_dry_run {
        subtransaction::undone(plan)
    } else {
        Locker::insistent().settle(plan, |plan| plan.locks.clone())
    };
    plan.warnings.into_iter().for_each(|warning| warning.warn());
    let statements = ddl::terminated(plan.statements);
    if !is_dry_run {
        run(session, table, &plan.locks, &statements);
    }
    statements
}

/// ATTACH and DETACH evaluate the expressions of the locked tables. Where those call a user's code,
/// they run as the table's owner. Elsewhere they do not, since it may lack a right that the caller has.
fn run(session: &Session, table: Oid, locks: &[Lock], statements: &[String]) {
    let locked: Vec<_> = locks.iter().map(|(relation, _)| *relation).collect();
    let owner =
        owner::of(table).filter(|owner| *owner != role::current() && owner::has_code(&locked));
    let start = format!("ALTER TABLE {} ", catalog::qualified_name(table));
    // DETACH must not miss a referring row that a policy hides.
    guc::with(&[(c"row_security", "off")], || {
        for statement in statements {
            let role =
                owner.filter(|_| statement.starts_with(&start)).unwrap_or_else(role::current);
            role::without_forced_row_security(|| {
                session.run_as(role, std::slice::from_ref(statement))
            });
        }
    });
}

fn layout() -> Layout {
    database_layout().unwrap_or_else(|error| error.raise())
}

/// A bound that is no ID is infinitely early or late.
fn time_of(bound: i128) -> Instant {
    let id = bound.try_into().ok().and_then(Id::new);
    match id.and_then(|id| layout().split(id).ok()) {
        Some(parts) => Instant::of(parts.created_at),
        None if bound < 0 => Instant::EARLIEST,
        None => Instant::LATEST,
    }
}
