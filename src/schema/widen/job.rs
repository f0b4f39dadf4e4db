//! A step as it runs: one transaction after another, with no snapshot held between them.

use std::time::Duration;

use crate::pg::xact::procedure::Procedure;
use crate::pg::{Lock, Oid, catalog, lock, notice, spi};
use crate::schema::exec::{Locker, Session};
use crate::schema::refusal::Refusal;

const POLL: Duration = Duration::from_millis(50);

/// The processes that run a step in this database, and their tables.
const RUNNING: &str = "
    SELECT objid, pid FROM pg_locks
    WHERE (locktype, classid) = ('object', 'pg_class'::regclass) AND granted
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

pub struct Job(pub Procedure);

pub fn running() -> Vec<(Oid, i32)> {
    spi::select(RUNNING, &[])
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
            let attempt =
                |it: &Session| locker.change(|| plan(it), &needs, |plan| Some(work(it, plan)));
            if let Some(result) = self.transaction(attempt) {
                return result;
            }
        }
    }

    /// Runs `work` once no other connection runs a step on the table.
    pub fn alone(&mut self, table: Oid, work: impl Fn(&mut Self)) {
        let mut locker = Locker::yielding();
        while lock::with_job(table, || work(self)).is_none() {
            let other = || {
                let (_, pid) = running().into_iter().find(|(other, _)| *other == table)?;
                let name = catalog::qualified_name(table);
                Some(format!("process {pid}, which is widening {name} too"))
            };
            self.transaction(|_| poll(&mut locker, table, other));
        }
    }
}

/// Pauses before the next look at a table. After a long wait it says what it is waiting for.
pub fn poll(locker: &mut Locker, table: Oid, awaited: impl FnOnce() -> Option<String>) {
    locker.note_wait(Some(table), || Some(notice(format!("still waiting for {}", awaited()?))));
    locker.pause(POLL);
}
