//! Changes a schema without making writers queue, and without a deadlock.
//!
//! A request for a lock blocks everyone who comes after it. So a change is made in short *attempts*.
//! Each takes its locks, reads the model again and runs all the DDL, and is undone if any of that has
//! to wait. We then wait for the lock's holders to end, which blocks nobody, and begin the next
//! attempt with the lock that we missed.
//!
//! A blocked transaction looks for a deadlock once, after `deadlock_timeout`. Any that we block
//! began to wait after the attempt began, so an attempt that waits has let go before then.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::pg::{
    Caught, Event, Lock, Mode, Oid, Report, catalog, invalidation, lock, notice, snapshot, spi,
    subtransaction, wait,
};
use crate::schema::refusal::Refusal;

/// For all of an attempt's locks together.
const ATTEMPT: Duration = Duration::from_millis(100);
/// After this long we name the blocker, and attempts may lengthen.
const PATIENCE: Duration = Duration::from_secs(30);
/// We do not know whom the DDL was waiting for, so we cannot wait for their end.
const PAUSE_AFTER_DDL: Duration = Duration::from_millis(500);
const PAUSE: Event = Event(c"SnowflakeLockPause");

/// What we get when another transaction changes a catalog row, or drops an object, as we use it.
/// The name of an object that is gone prints as a number, which is a syntax error.
const RACES: [&str; 8] = ["XX000", "23505", "3F000", "42601", "42P01", "42703", "42704", "42883"];
/// A user's own code can raise those too, and then every attempt would.
const MAX_RACES: u32 = 10;

const BLOCKERS: &str = "
    SELECT relation, coalesce('process ' || pid, 'a prepared transaction') AS blocker
    FROM pg_locks LEFT JOIN pg_stat_activity USING (pid)
    WHERE relation = ANY ($1) AND granted AND pid IS DISTINCT FROM pg_backend_pid()
        AND database = (SELECT oid FROM pg_database d WHERE d.datname = current_database())
        AND mode !~ $2
    ORDER BY xact_start NULLS FIRST LIMIT 1";

/// Runs `work` with no lock that blocks a writer, and undoes whatever it did. It runs again if it has
/// no result, or fails on another transaction's DDL.
pub fn look<T>(mut work: impl FnMut() -> Option<T>) -> T {
    let mut races = Races::default();
    loop {
        wait::check_for_interrupts();
        races.invalidations = invalidation::count();
        match subtransaction::tried(&mut work) {
            Ok(Some(result)) => return result,
            Err(error) if !races.explain(&error) && !error.is("40P01") => error.raise(),
            _ => {}
        }
    }
}

/// As [`look`], for queries that must all see one state of the catalog.
pub fn read<T>(work: impl Fn() -> T) -> T {
    look(|| Some(spi::at_one_moment(&work)))
}

/// Refuses a change that would run out of locks halfway.
pub fn require_room(count: usize) {
    let (processes, each) = lock::capacity();
    if count > processes * each {
        Refusal::TooManyLocks(count, each + count.div_ceil(processes)).raise();
    }
}

#[derive(Default)]
struct Races {
    count: u32,
    /// How many had come when the attempt began.
    invalidations: u64,
}

impl Races {
    fn explain(&mut self, error: &Caught) -> bool {
        let is_race = error.is_any(&RACES) && invalidation::count() != self.invalidations;
        self.count += u32::from(is_race);
        is_race && self.count <= MAX_RACES
    }
}

pub struct Locker {
    began: Instant,
    /// `lock_timeout` bounds all attempts and waits together.
    deadline: Option<Instant>,
    /// Whether the caller commits after each attempt. Until then, a standby may keep its locks.
    commits: bool,
    /// How long an attempt waits for its first lock. It grows once our patience is used up.
    first_wait: Duration,
    /// The locks that attempts have missed, the last one last.
    missed: Vec<Lock>,
    /// What is due before the next attempt.
    pause: Duration,
    races: Races,
    has_named_blocker: bool,
}

impl Locker {
    /// Its attempts lengthen in the end, so that the call ends.
    pub fn insistent() -> Self {
        Self { commits: false, ..Self::yielding() }
    }

    /// For a caller that commits: it makes one attempt for each call, and none is ever long.
    pub fn yielding() -> Self {
        let began = Instant::now();
        Self {
            began,
            deadline: lock::timeout().map(|timeout| began + timeout),
            commits: true,
            first_wait: attempt_length(),
            missed: Vec::new(),
            pause: Duration::ZERO,
            races: Races::default(),
            has_named_blocker: false,
        }
    }

    /// Calls `work` on the plan as it is under the locks that it needs. If that has no result, an
    /// insistent locker tries again, and a yielding one returns.
    pub fn change<P, T>(
        &mut self,
        plan: impl Fn() -> P,
        needs: impl Fn(&P) -> Vec<Lock>,
        work: impl Fn(P) -> Option<T>,
    ) -> Option<T> {
        loop {
            let early = look(|| Some(plan()));
            let locks = needs(&early);
            let again = || work(Some(plan()).filter(|plan| covers(&locks, &needs(plan)))?);
            let result = if locks.is_empty() { work(early) } else { self.hold(&locks, again) };
            if result.is_some() || self.commits {
                return result;
            }
        }
    }

    /// Takes the locks and calls `work`. They last to the end of the transaction if it has a result.
    /// If it has none, or has to wait, or meets another's DDL, it is undone, and the caller must
    /// read its model again.
    pub fn hold<T>(&mut self, locks: &[Lock], mut work: impl FnMut() -> Option<T>) -> Option<T> {
        let mut locks = strongest(locks);
        loop {
            locks.sort_by_key(|lock| Reverse(self.missed.iter().position(|it| it.0 == lock.0)));
            // A standby may keep an exclusive lock of an attempt that fails, until the transaction ends.
            let exclusive = locks.iter().copied().filter(|lock| lock.1 == Mode::AccessExclusive);
            let awaited =
                self.missed.last().map_or_else(|| exclusive.collect(), |missed| vec![*missed]);
            let pause = std::mem::take(&mut self.pause);
            self.pause(pause);
            // This blocks no reader or writer, and makes autovacuum give way. We must not keep it, or a
            // writer that runs ANALYZE would deadlock with our next request.
            let vacuumed = locks.iter().filter(|lock| lock.1 >= Mode::ShareUpdateExclusive);
            vacuumed.for_each(|lock| self.await_grant((lock.0, Mode::ShareUpdateExclusive)));
            self.await_holders(&awaited);

            let (place, began) = (Cell::new(0), Instant::now());
            self.races.invalidations = invalidation::count();
            let attempt = || {
                self.take(&locks, &place);
                lock::with_timeout(self.bounded(attempt_length() / 4), &mut work)
            };
            let error = match subtransaction::run(attempt, Option::is_some) {
                Ok(result) => return result,
                Err(error) if error.is("55P03") || error.is("40P01") => error,
                Err(error) if self.races.explain(&error) => return None,
                Err(error) => error.raise(),
            };

            // The writers that we held up get at least as long to catch up.
            let pause = (began.elapsed() + ATTEMPT / 20).mul_f64(1.0 + fastrand::f64());
            let Some(&missed) = locks.get(place.get()) else {
                let message = "still waiting for a lock that a statement of the change needs";
                let waiting = || Some(notice(message).detail(error.context?));
                self.note_wait(locks.first().map(|lock| lock.0), waiting);
                self.pause = pause.max(PAUSE_AFTER_DDL);
                return None;
            };
            self.missed.retain(|lock| lock.0 != missed.0);
            self.missed.push(missed);
            self.note_wait(Some(missed.0), || blocker(&[missed]));
            if self.began.elapsed() > PATIENCE {
                let longest = if self.commits { attempt_length() * 3 / 2 } else { Duration::MAX };
                self.first_wait = self.first_wait.saturating_mul(2).min(longest);
            }
            self.pause = pause.min(ATTEMPT * 2);
            if self.commits {
                return None;
            }
        }
    }

    /// Waits until a lock that blocks no reader or writer can be had. It does not keep it.
    pub fn await_grant(&mut self, (relation, mode): Lock) {
        if lock::relation_at_once(relation, mode) {
            lock::unlock_relation(relation, mode);
        } else {
            self.wait_for(&[(relation, mode)], || lock::relation(relation, mode));
        }
    }

    /// Waits for the end of the transactions that are now in the way of some locks.
    pub fn await_holders(&mut self, locks: &[Lock]) {
        let holders: Vec<_> = locks.iter().flat_map(|lock| lock::holders(*lock)).collect();
        self.wait_for(locks, || holders.iter().copied().for_each(lock::await_end));
    }

    pub fn pause(&self, time: Duration) {
        if !time.is_zero() {
            snapshot::let_go();
            wait::nap(time, PAUSE);
        }
    }

    /// Leaves in `place` the lock that it was taking when it failed, or the end of the list.
    fn take(&self, locks: &[Lock], place: &Cell<usize>) {
        let mut end = Instant::now() + attempt_length();
        for (number, &(relation, mode)) in locks.iter().enumerate() {
            place.set(number);
            if !lock::relation_at_once(relation, mode) {
                // Later waits are mostly very short, since a cycle is likelier than a slow writer.
                let left = end.saturating_duration_since(Instant::now());
                let later = left.mul_f64(fastrand::f64().powi(3));
                let wait = if number == 0 { self.first_wait } else { later };
                lock::with_timeout(self.bounded(wait), || lock::relation(relation, mode));
            }
            if number == 0 && self.first_wait > attempt_length() && !self.commits {
                end = Instant::now() + attempt_length();
            }
            // A timeout that fired just as the lock was granted belongs to this attempt.
            wait::check_for_interrupts();
        }
        place.set(locks.len());
    }

    /// Repeats a wait that blocks nobody until it ends, and keeps no lock that it takes. Each slice
    /// outlasts `deadlock_timeout`, which is when autovacuum is cancelled and a real deadlock is found.
    fn wait_for(&mut self, wanted: &[Lock], wait: impl Fn()) {
        loop {
            let slice = self.bounded(lock::deadlock_timeout() * 2 + ATTEMPT);
            let outcome = subtransaction::tried(|| {
                snapshot::let_go();
                lock::with_timeout(slice, &wait);
                wait::check_for_interrupts();
            });
            match outcome {
                Ok(()) => return,
                Err(error) if error.is("55P03") => {
                    let held = wanted.iter().find(|lock| !lock::holders(**lock).is_empty());
                    self.note_wait(held.or(wanted.first()).map(|lock| lock.0), || blocker(wanted));
                }
                Err(error) => error.raise(),
            }
        }
    }

    /// Gives up at the deadline, and tells once what we have been waiting for.
    pub fn note_wait(&mut self, relation: Option<Oid>, blocker: impl FnOnce() -> Option<Report>) {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Refusal::LockTimeout(relation.unwrap_or_default()).raise();
        }
        if !self.has_named_blocker
            && self.began.elapsed() >= PATIENCE
            && let Some(report) = blocker()
        {
            self.has_named_blocker = true;
            report.hint("Look for it in pg_stat_activity, and end it or wait for it.").notify();
        }
    }

    /// In milliseconds, and not beyond the deadline. Never 0, which would mean no limit.
    fn bounded(&self, wait: Duration) -> u32 {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let millis = left.map_or(wait, |left| left.min(wait)).as_micros().div_ceil(1000);
        millis.clamp(1, u32::MAX.into()) as u32
    }
}

/// Names the oldest transaction that is in the way of some locks, which all have one mode.
fn blocker(locks: &[Lock]) -> Option<Report> {
    let harmless = match locks.first()?.1 {
        Mode::AccessExclusive => "^SIRead",
        Mode::ShareRowExclusive => "^(SIRead|AccessShare|RowShare)",
        Mode::ShareUpdateExclusive => "^(SIRead|AccessShare|Row)",
        Mode::AccessShare | Mode::RowExclusive => "^(SIRead|AccessShare|Row|ShareUpdate)",
    };
    let relations: Vec<_> = locks.iter().map(|lock| lock.0).collect();
    let (relation, holder): (Oid, String) =
        spi::one(BLOCKERS, &[(&relations).into(), harmless.into()])?;
    let name = catalog::qualified_name(relation);
    Some(notice(format!("still waiting to lock {name}, which is held by {holder}")))
}

fn covers(held: &[Lock], needed: &[Lock]) -> bool {
    let held: HashMap<_, _> = strongest(held).into_iter().collect();
    needed.iter().all(|(relation, mode)| held.get(relation) >= Some(mode))
}

fn attempt_length() -> Duration {
    ATTEMPT.min(lock::deadlock_timeout() / 2)
}

/// Each relation once, in its strongest mode.
pub fn strongest(locks: &[Lock]) -> Vec<Lock> {
    let mut modes = HashMap::new();
    for &(relation, mode) in locks {
        let known = modes.entry(relation).or_insert(mode);
        *known = mode.max(*known);
    }
    locks.iter().filter_map(|(relation, _)| Some((*relation, modes.remove(relation)?))).collect()
}
