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

/// A call of one of the three functions that change a table's partitions.
pub struct Upkeep {
    pub table: Oid,
    pub is_dry_run: bool,
}

impl Upkeep {
    pub fn create(
        self,
        session: &Session,
        every: Interval,
        span: [Instant; 2],
        zone: &str,
    ) -> Vec<String> {
        let periods = periods::covering(every, span[0], span[1], zone);
        // The default partition seldom holds rows of new periods, so it is searched only if it turns out to.
        let looks = Cell::new(self.is_dry_run);
        let plan = || create::plan(self.table, &layout(), &periods, looks.get());
        self.carry_out(session, &plan, &|error| error.is("23514") && !looks.replace(true))
    }

    pub fn retire(self, session: &Session, before: Instant, fate: Fate) -> Vec<String> {
        if !before.is_finite() {
            Refusal::InfiniteTime.raise();
        }
        let plan = || retire::plan(session, self.table, &layout(), before.millis(), fate);
        self.carry_out(session, &plan, &|_| false)
    }

    fn carry_out(&self, session: &Session, plan: &dyn Fn() -> Plan, retries: Retry) -> Vec<String> {
        let needs = |plan: &Plan| {
            locks::require_room(plan.lock_count);
            plan.locks.clone()
        };
        let attempt = |plan| subtransaction::run(|| run(session, self.table, plan), |_| true);
        let work = |plan| match attempt(plan) {
            Err(error) if !retries(&error) => error.raise(),
            outcome => outcome.ok(),
        };
        let change = || Locker::insistent().change(|| spi::at_one_moment(plan), needs, work);
        let plan = if self.is_dry_run { locks::read(plan) } else { change().expect("it insists") };
        plan.warnings.into_iter().for_each(|warning| warning.warn());
        let texts = plan.steps.into_iter().map(|(Step::AsCaller(text) | Step::AsOwner(text))| text);
        ddl::terminated(texts.collect())
    }
}

/// Tells the errors that a new plan avoids.
type Retry<'a> = &'a dyn Fn(&Caught) -> bool;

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

/// A step runs as the table's owner only if it may call a user's code, since the owner may lack a right
/// that the caller has.
fn run(session: &Session, table: Oid, plan: Plan) -> Plan {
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
    plan
}

fn layout() -> Layout {
    database_layout().unwrap_or_else(|error| error.raise())
}

/// A bound that is no ID is infinitely early or late.
fn instant_of(bound: i128) -> Instant {
    let outside = if bound < 0 { Instant::EARLIEST } else { Instant::LATEST };
    retire::time_of(&layout(), bound).map_or(outside, Instant::of)
}
