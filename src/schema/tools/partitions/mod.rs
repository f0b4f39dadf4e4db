//! Partitions by time: making, listing and retiring them.

mod create;
mod periods;
mod retire;
mod table;

use std::cell::Cell;
use std::collections::HashSet;

pub use self::retire::Fate;
use self::table::{Plan, Step, Table};
use crate::generator::binding::database_layout;
use crate::id::Id;
use crate::id::layout::Layout;
use crate::pg::sys::datetime::{Instant, Interval};
use crate::pg::sys::error::Caught;
use crate::pg::xact::{guc, role, subtransaction};
use crate::pg::{Oid, spi};
use crate::schema::catalog::links::Links;
use crate::schema::ddl;
use crate::schema::exec::locks::{self, Locker};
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
    // The default partition seldom holds rows of new periods, so it is searched only if it turns out to.
    let looks = Cell::new(is_dry_run);
    let plan = || create::plan(table, &layout(), &periods, looks.get());
    carry_out(session, table, is_dry_run, plan, |error| error.is("23514") && !looks.replace(true))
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
    let plan = || retire::plan(session, table, &layout(), before.millis(), fate);
    carry_out(session, table, is_dry_run, plan, |_| false)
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

/// `plans_again` tells the errors that a new plan avoids.
fn carry_out(
    session: &Session,
    table: Oid,
    is_dry_run: bool,
    plan: impl Fn() -> Plan,
    plans_again: impl Fn(&Caught) -> bool,
) -> Vec<String> {
    let plan = || spi::at_one_moment(&plan);
    let needs = |plan: &Plan| {
        locks::require_room(plan.lock_count);
        plan.locks.clone()
    };
    let work = |plan: Plan| match subtransaction::run(|| run(session, table, &plan), |()| true) {
        Ok(()) => Some(plan),
        Err(error) if plans_again(&error) => None,
        Err(error) => error.raise(),
    };
    let plan = if is_dry_run {
        locks::look(|| Some(plan()))
    } else {
        Locker::insistent().change(plan, needs, work)
    };
    plan.warnings.into_iter().for_each(|warning| warning.warn());
    let texts = plan.steps.into_iter().map(|(Step::AsCaller(text) | Step::AsOwner(text))| text);
    ddl::terminated(texts.collect())
}

/// A step runs as the table's owner only if it may call a user's code, since the owner may lack a right
/// that the caller has.
fn run(session: &Session, table: Oid, plan: &Plan) {
    let locked: Vec<_> = plan.locks.iter().map(|(relation, _)| *relation).collect();
    let owner =
        owner::of(table).filter(|owner| *owner != role::current() && owner::has_code(&locked));
    // DETACH must not miss a referring row that a policy hides.
    guc::with(&[(c"row_security", "off")], || {
        for step in &plan.steps {
            let (role, text) = match step {
                Step::AsOwner(text) => (owner.unwrap_or_else(role::current), text),
                Step::AsCaller(text) => (role::current(), text),
            };
            role::without_forced_row_security(|| session.run_as(role, std::slice::from_ref(text)));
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
