//! Partitions by time: making, listing and retiring them.

mod create;
mod periods;
mod retire;
mod table;

use std::cell::Cell;
use std::collections::HashSet;

pub use self::retire::Fate;
use self::table::{Plan, Step, Table};
use pgrx::datum::Interval;

use crate::generator::binding::database_layout;
use crate::id::Layout;
use crate::pg::{Caught, Instant, Oid, guc, role, spi, subtransaction};
use crate::schema::catalog::Links;
use crate::schema::ddl;
use crate::schema::exec::{Locker, Session, locks, owner};
use crate::schema::refusal::Refusal;

/// A table, a partition, and its bounds as times. A default partition has none.
pub type Listed = (Oid, Oid, Option<Instant>, Option<Instant>);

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
        let (keys, mut rows) = (Table::keys().into_iter(), Vec::new());
        for table in keys.filter(|key| columns.contains(key)).map(Table::read) {
            for (partition, ids) in &table.ranges {
                let [start, end] = [ids.start, ids.end].map(|it| Some(instant_of(it)));
                rows.push((table.key.table, partition.id, start, end));
            }
            rows.extend(table.default.map(|default| (table.key.table, default, None, None)));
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
    let plan = match is_dry_run {
        true => locks::read(plan),
        false => Locker::insistent().change(plan, needs, work),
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
fn instant_of(bound: i128) -> Instant {
    let outside = if bound < 0 { Instant::EARLIEST } else { Instant::LATEST };
    retire::time_of(&layout(), bound).map_or(outside, Instant::of)
}
