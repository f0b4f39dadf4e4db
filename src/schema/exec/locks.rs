//! Takes strong locks without making writers queue, and without a deadlock.
//!
//! A request for a lock blocks everyone who comes after it. So locks are asked for in short
//! *spells*. If a spell does not get them all, it lets go of all. We then wait for the holders to
//! end, which blocks nobody, and begin the next spell with the lock that we missed.
//!
//! A blocked transaction looks for a deadlock once, after `deadlock_timeout`. Any that we block
//! began to wait after the spell began, so the spell has let go before then.

use std::cell::Cell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::pg::sys::error::Caught;
use crate::pg::sys::message::notice;
use crate::pg::sys::wait::{self, Event};
use crate::pg::xact::lock::{self, Lock, Mode};
use crate::pg::xact::subtransaction;
use crate::pg::{catalog, spi};
use crate::schema::refusal::Refusal;

const SPELL: Duration = Duration::from_millis(100);
/// After this long we name the blocker, and spells may lengthen.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// We do not know whom the work under the locks was waiting for, so we cannot wait for their end.
const PAUSE_AFTER_WORK: Duration = Duration::from_secs(1);
const PAUSE: Event = Event(c"SnowflakeLockPause");

const BLOCKERS: &str = "
    SELECT coalesce('process ' || pid, 'a prepared transaction') AS blocker
    FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE relation = $1 AND granted AND pid IS DISTINCT FROM pg_backend_pid()
        AND database = (SELECT oid FROM pg_database d WHERE d.datname = current_database())
        AND mode !~ $2
    GROUP BY pid, xact_start ORDER BY xact_start NULLS FIRST LIMIT 3";

pub struct Locker {
    began: Instant,
    /// `lock_timeout` bounds all spells and waits together.
    deadline: Option<Instant>,
    /// Whether ending matters more than the writers, once our patience is used up.
    insists: bool,
    /// How long a spell waits for its first lock.
    first_wait: Duration,
    has_named_blocker: bool,
}

impl Locker {
    /// Its spells lengthen in the end, so that the call ends.
    pub fn insistent() -> Self {
        Self { insists: true, ..Self::yielding() }
    }

    pub fn yielding() -> Self {
        let began = Instant::now();
        let deadline = lock::timeout().map(|timeout| began + timeout);
        Self { began, deadline, insists: false, first_wait: spell(), has_named_blocker: false }
    }

    /// Takes the locks and calls `work`. They last to the end of the transaction if it has a
    /// result. It has none either if it would wait long for a further lock, and is then undone.
    pub fn hold<T>(&mut self, locks: &[Lock], mut work: impl FnMut() -> Option<T>) -> Option<T> {
        let mut locks = strongest(locks);
        loop {
            // This blocks no reader or writer, and makes autovacuum give way. We must not keep it,
            // or a writer that runs ANALYZE would deadlock with our next request.
            for &(relation, _) in locks.iter().filter(|lock| lock.1 >= Mode::ShareUpdateExclusive) {
                let mode = Mode::ShareUpdateExclusive;
                if !lock::relation_at_once(relation, mode) {
                    self.wait_for((relation, mode), || lock::relation(relation, mode));
                }
                lock::unlock_relation(relation, mode);
            }

            let (place, began) = (Cell::new(0), Instant::now());
            let attempt = || {
                self.spell(&locks, &place);
                lock::with_timeout(self.bounded(spell() / 4), &mut work)
            };
            match subtransaction::run(attempt, Option::is_some) {
                Ok(result) => return result,
                Err(error) if is_timeout(&error) || error.is("40P01") => {}
                Err(error) => error.raise(),
            }

            let Some(&missed) = locks.get(place.get()) else {
                self.note_failure(*locks.first()?);
                wait::nap(PAUSE_AFTER_WORK, PAUSE);
                return None;
            };
            // The writers that we held up get at least as long to catch up.
            let pause = (began.elapsed().min(SPELL) + SPELL / 20).mul_f64(1.0 + fastrand::f64());
            locks[..=place.get()].rotate_right(1);
            self.note_failure(missed);
            if self.insists && self.began.elapsed() > PATIENCE {
                self.first_wait = self.first_wait.saturating_mul(2);
            }
            self.wait_for(missed, || lock::await_holders(missed.0, missed.1));
            wait::nap(pause, PAUSE);
        }
    }

    /// Locks what a plan needs, and returns the plan as it is under those locks.
    pub fn settle<P>(&mut self, mut plan: impl FnMut() -> P, needs: impl Fn(&P) -> Vec<Lock>) -> P {
        loop {
            let early = subtransaction::undone(&mut plan);
            let locks = needs(&early);
            if locks.is_empty() {
                return early;
            }
            let is_covered = |plan: &P| covers(&locks, &needs(plan));
            if let Some(plan) = self.hold(&locks, || Some(plan()).filter(is_covered)) {
                return plan;
            }
        }
    }

    /// Leaves in `place` the lock that it was taking when it failed, or the end of the list.
    fn spell(&self, locks: &[Lock], place: &Cell<usize>) {
        let mut end = Instant::now() + spell();
        for (number, &(relation, mode)) in locks.iter().enumerate() {
            place.set(number);
            if !lock::relation_at_once(relation, mode) {
                // Later waits are mostly very short, since a cycle is likelier than a slow writer.
                let left = end.saturating_duration_since(Instant::now());
                let later = left.mul_f64(fastrand::f64().powi(3));
                let wait = if number == 0 { self.first_wait } else { later };
                lock::with_timeout(self.bounded(wait), || lock::relation(relation, mode));
            }
            if number == 0 && self.first_wait > spell() {
                end = Instant::now() + spell();
            }
            // A timeout that fired just as the lock was granted belongs to this spell.
            wait::check_for_interrupts();
        }
        place.set(locks.len());
    }

    /// Repeats a wait that blocks nobody until it ends. Each slice outlasts `deadlock_timeout`,
    /// which is when autovacuum is cancelled and a real deadlock is found.
    fn wait_for(&mut self, wanted: Lock, wait: impl Fn()) {
        loop {
            let slice = self.bounded(lock::deadlock_timeout() * 2 + SPELL);
            let attempt = || {
                lock::with_timeout(slice, &wait);
                wait::check_for_interrupts();
            };
            match subtransaction::run(attempt, |()| true) {
                Ok(()) => return,
                Err(error) if is_timeout(&error) => self.note_failure(wanted),
                Err(error) => error.raise(),
            }
        }
    }

    fn note_failure(&mut self, (relation, mode): Lock) {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Refusal::LockTimeout(relation).raise();
        }
        if self.has_named_blocker || self.began.elapsed() < PATIENCE {
            return;
        }
        let harmless = match mode {
            Mode::AccessExclusive => "^SIRead",
            Mode::ShareRowExclusive => "^(SIRead|AccessShare|RowShare)",
            _ => "^(SIRead|AccessShare|Row)",
        };
        let blockers: Vec<String> = spi::select(BLOCKERS, &[relation.into(), harmless.into()]);
        if !blockers.is_empty() {
            self.has_named_blocker = true;
            let (name, blockers) = (catalog::qualified_name(relation), blockers.join(", "));
            notice(format!("still waiting to lock {name}, which is held by {blockers}"))
                .hint("Look it up in pg_stat_activity, and end it or wait for it.")
                .notify();
        }
    }

    /// In milliseconds, and not beyond the deadline. Never 0, which would mean no limit.
    fn bounded(&self, wait: Duration) -> u32 {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let millis = left.map_or(wait, |left| left.min(wait)).as_micros().div_ceil(1000);
        millis.clamp(1, u32::MAX.into()) as u32
    }
}

pub fn covers(held: &[Lock], needed: &[Lock]) -> bool {
    let held: HashMap<_, _> = strongest(held).into_iter().collect();
    needed.iter().all(|(relation, mode)| held.get(relation) >= Some(mode))
}

fn spell() -> Duration {
    SPELL.min(lock::deadlock_timeout() / 2)
}

fn is_timeout(error: &Caught) -> bool {
    error.is("55P03")
}

/// Each relation once, in its strongest mode.
fn strongest(locks: &[Lock]) -> Vec<Lock> {
    let mut modes = HashMap::new();
    for &(relation, mode) in locks {
        let known = modes.entry(relation).or_insert(mode);
        *known = mode.max(*known);
    }
    locks.iter().filter_map(|(relation, _)| Some((*relation, modes.remove(relation)?))).collect()
}
