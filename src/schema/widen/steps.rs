//! The steps of an online script.
//!
//! The procedure `snowflake_internal.widen` calls [`run`] in one transaction after another, until it
//! returns false. A client may skip, repeat or cancel any step, so each reads the state anew and
//! checks what it needs.

use super::pending::{self, Job};
use super::table::Table;
use super::work::Work;
use super::{fill, obstacles, shadows, snapshots, swap};
use crate::pg::xact::lock::Lock;
use crate::pg::xact::subtransaction;
use crate::pg::{Oid, spi};
use crate::schema::catalog::links::{Column, Links};
use crate::schema::check::hints::connections::StalePlans;
use crate::schema::exec::locks::{self, Locker};
use crate::schema::exec::owner;
use crate::schema::exec::session::Session;
use crate::schema::refusal::{self, Refusal};

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    // These take the columns of one table.
    Prepare,
    Fill,
    Validate,
    Swap,
    Refresh,
    Remove,
    // These take the keys.
    Complete,
    Sequences,
}

impl Step {
    const NAMES: [(Self, &str); 8] = [
        (Self::Prepare, "prepare"),
        (Self::Fill, "fill"),
        (Self::Validate, "validate"),
        (Self::Swap, "swap"),
        (Self::Refresh, "refresh"),
        (Self::Remove, "remove"),
        (Self::Complete, "complete"),
        (Self::Sequences, "sequences"),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.into_iter().find_map(|(step, own)| (own == name).then_some(step))
    }

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize].1
    }
}

/// Tells whether the step needs another transaction.
pub fn run(session: &Session, step: Step, columns: &[Column], is_first: bool) -> bool {
    if step == Step::Fill && !is_first {
        return fill::go_on();
    }
    match step {
        Step::Complete => {
            return run_first(session, spi::at_one_moment(|| Work::read(columns).pending()));
        }
        Step::Sequences => sequences(session, columns),
        _ if columns.is_empty()
            || columns.iter().any(|column| column.table != columns[0].table) =>
        {
            Refusal::OutOfStep("It takes the columns of one table.").raise()
        }
        _ => return OnTable { session, columns }.run(step, is_first),
    }
    false
}

/// Tells whether there was a job.
fn run_first(session: &Session, jobs: Vec<Job>) -> bool {
    jobs.first().inspect(|job| session.run_as(job.role, &job.statements)).is_some()
}

fn sequences(session: &Session, keys: &[Column]) {
    let read = || {
        let work = spi::at_one_moment(|| Work::read(keys));
        if !work.is_wide() {
            Refusal::OutOfStep("A column that holds the key is still narrow.").raise();
        }
        work
    };
    Locker::yielding().change(read, Work::sequence_locks, |work| {
        session.run(&work.sequence_statements());
        Some(())
    });
}

struct OnTable<'a> {
    session: &'a Session,
    columns: &'a [Column],
}

impl OnTable<'_> {
    fn run(&self, step: Step, is_first: bool) -> bool {
        let id = self.columns[0].table;
        let owner = owner::of(id).unwrap_or_else(|| Refusal::NotOwner(id).raise());
        match step {
            Step::Prepare => self.locked(true, Table::own_locks, |table| {
                if !table.columns.is_empty() {
                    self.session.run_as(owner, &shadows::prepare(table));
                }
            }),
            Step::Fill => {
                let is_filled = subtransaction::undone(|| self.prepared().is_filled());
                if !is_filled {
                    fill::begin(id);
                }
                return !is_filled;
            }
            Step::Validate => self
                .session
                .run_as(owner, &subtransaction::undone(|| shadows::validate(&self.prepared()))),
            Step::Swap if is_first => {
                return subtransaction::undone(|| self.ready().inspect(snapshots::begin).is_some());
            }
            Step::Swap if snapshots::go_on(id) => return true,
            Step::Swap => self.swap(owner),
            Step::Remove => self
                .locked(false, Table::own_locks, |table| self.session.run(&shadows::remove(table))),
            _ => return run_first(self.session, pending::on_tables(&[id])),
        }
        false
    }

    fn read(&self, looks_for_obstacles: bool) -> Table {
        spi::at_one_moment(|| {
            let links = Links::read();
            let table = Table::read(self.session, &links, self.columns);
            if looks_for_obstacles && !table.columns.is_empty() {
                let found = obstacles::all(&table, &links);
                if !found.is_empty() {
                    Refusal::OutOfStep(&refusal::listed(&found)).raise();
                }
            }
            table
        })
    }

    fn prepared(&self) -> Table {
        let table = self.read(true);
        if !table.columns.is_empty() && !shadows::prepare(&table).is_empty() {
            Refusal::OutOfStep(&format!("{} is not prepared, or has changed since.", table.name()))
                .raise();
        }
        table
    }

    /// Calls `work` on the table as it is under the locks that it needs.
    fn locked(
        &self,
        looks_for_obstacles: bool,
        needs: fn(&Table) -> Vec<Lock>,
        work: impl Fn(&Table),
    ) {
        let mut locker = Locker::yielding();
        loop {
            let held = subtransaction::undone(|| needs(&self.read(looks_for_obstacles)));
            let attempt = || {
                let table = self.read(looks_for_obstacles);
                locks::covers(&held, &needs(&table)).then(|| work(&table))
            };
            if locker.hold(&held, attempt).is_some() {
                return;
            }
        }
    }

    /// `None` if it has been swapped.
    fn ready(&self) -> Option<Table> {
        Some(self.read(true)).filter(|table| !table.columns.is_empty()).inspect(require_ready)
    }

    fn swap(&self, owner: Oid) {
        // A refusal should block nobody, and reading functions' text is slow.
        let stale_plans = subtransaction::undone(|| Some(StalePlans::of(&self.ready()?.model)));
        let Some(stale_plans) = stale_plans else { return };
        self.locked(true, Table::swap_locks, |table| {
            if !table.columns.is_empty() {
                require_ready(table);
                if !snapshots::are_past(table) {
                    Refusal::OutOfStep(&format!("{} has been filled anew.", table.name())).raise();
                }
                swap::run(self.session, table, owner);
                self.session.run(&stale_plans.statements());
            }
        });
    }
}

fn require_ready(table: &Table) {
    shadows::refuse_users(table, table.shadows());
    let left = [shadows::prepare, shadows::validate, shadows::drop_indexes, shadows::build_indexes];
    if left.iter().any(|statements| !statements(table).is_empty()) {
        let problem = format!("An earlier step is missing, or {} has changed since.", table.name());
        Refusal::OutOfStep(&problem).raise();
    }
}
