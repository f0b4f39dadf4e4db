//! A step as it runs: one transaction after another, with no snapshot held between them.

use std::time::Duration;

use crate::pg::sys::message::notice;
use crate::pg::xact::lock::{self, Lock};
use crate::pg::xact::procedure::Procedure;
use crate::pg::{Oid, catalog, spi};
use crate::schema::exec::locks::Locker;
use crate::schema::exec::owner;
use crate::schema::exec::session::Session;
use crate::schema::refusal::Refusal;

pub const POLL: Duration = Duration::from_millis(50);

/// The processes that run a step in this database, and their tables.
const RUNNING: &str = "
    SELECT objid, pid FROM pg_locks
    WHERE (locktype, classid) = ('object', 'pg_class'::regclass) AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

pub struct Job(pub Procedure);

pub fn running() -> Vec<(Oid, i32)> {
    spi::select(RUNNING, &[])
}

pub fn require_owner(relation: Oid) -> Oid {
    owner::of(relation).unwrap_or_else(|| Refusal::NotOwner(relation).raise())
}

pub fn refuse_changed(table: Oid) -> ! {
    let name = catalog::qualified_name(table);
    Refusal::OutOfStep(&format!("An earlier step is missing, or {name} has changed since.")).raise()
}

impl Job {
    pub fn transaction<T>(&mut self, work: impl FnOnce(&Session) -> T) -> T {
        self.0.transaction(|| Session::with(work))
    }

    /// Calls `work` on the plan as it is under the locks that it needs. Each attempt is a transaction.
    pub fn change<P, T>(
        &mut self,
        plan: impl Fn(&Session) -> P,
        needs: impl Fn(&P) -> Vec<Lock>,
        work: impl Fn(&Session, P) -> T,
    ) -> T {
        let mut locker = Locker::yielding();
        loop {
            let attempt = |session: &Session| {
                locker.try_change(|| plan(session), &needs, |plan| Some(work(session, plan)))
            };
            if let Some(result) = self.transaction(attempt) {
                return result;
            }
        }
    }

    /// Runs `work` once no other connection runs a step on the table.
    pub fn alone(&mut self, table: Oid, work: impl Fn(&mut Self)) {
        let mut locker = Locker::yielding();
        while lock::with_job(table, || work(self)).is_none() {
            self.transaction(|_| {
                locker.note_wait(Some(table), || {
                    let (_, pid) = running().into_iter().find(|(other, _)| *other == table)?;
                    let name = catalog::qualified_name(table);
                    Some(notice(format!(
                        "still waiting for process {pid}, which is widening {name} too"
                    )))
                });
                locker.pause(POLL);
            });
        }
    }
}
