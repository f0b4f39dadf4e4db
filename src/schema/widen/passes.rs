//! The long steps, which bring a copy to where it can be swapped. They block no writer for long.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::job::{Job, poll, refuse_changed};
use super::leaf::{ALL, Hidden, Leaf, Progress, Step};
use crate::pg::storage::walk::{self, Filled};
use crate::pg::{
    Event, Lock, Mode, RANGE_PAGES, Twin, guc, hidden, lock, qualified_name as name, role, spi,
    transaction, utility, wait,
};
use crate::schema::exec::{Locker, Session, owner};

const NOTE_EVERY: Duration = Duration::from_secs(1);

/// What keeps the oldest snapshot alive. A transaction that writes does so from any database.
const OLDEST: &str = "
    SELECT holder FROM (
        SELECT 'process ' || pid, backend_xid, 0 FROM pg_stat_activity
        UNION ALL SELECT 'the prepared transaction ' || quote_literal(gid), transaction, 0 FROM pg_prepared_xacts
        UNION ALL SELECT 'the replication slot ' || slot_name, xmin, 1 FROM pg_replication_slots
        UNION ALL SELECT 'process ' || pid, backend_xmin, 2 FROM pg_stat_activity
            WHERE pid <> pg_backend_pid() AND coalesce(datname = current_database(), true)
    ) holders (holder, xid, rank) WHERE xid IS NOT NULL ORDER BY age(xid) DESC, rank LIMIT 1";

const WRITER: &str = "SELECT coalesce('process ' || pid, 'a prepared transaction') FROM pg_locks WHERE transactionid::text = $1 AND granted";

/// Pages that are added from now on hold only rows that the trigger has seen.
pub fn fill(job: &mut Job, leaf: Leaf) {
    let Leaf { copy, progress, .. } = leaf;
    let mut ranges = progress.filled..job.0.transaction(|| range_count(&leaf));
    let (mut again, mut noted, mut locker) = (VecDeque::new(), Instant::now(), None);
    while let Some(range) = ranges.clone().next().or(again.front().copied()) {
        let filled = on_range(job, &leaf, || {
            let filled = again.front().map_or(range, |first| range.min(*first));
            note(&leaf, &mut noted, Progress { filled, ..progress });
            walk::fill(copy, range)
        });
        match (filled, ranges.is_empty()) {
            (None, _) => job.transaction(|_| refuse_changed(copy.table)),
            (Some(Filled::Partly), _) => {}
            (Some(Filled::Wholly), false) => _ = ranges.next(),
            (Some(Filled::Wholly), true) => _ = again.pop_front(),
            (Some(Filled::Awaiting(_)), false) => again.extend(ranges.next()),
            (Some(Filled::Awaiting(xid)), true) => job.transaction(|_| {
                poll(locker.get_or_insert_with(Locker::yielding), copy.table, || {
                    let writer: String = spi::one(WRITER, &[(&xid.to_string()).into()])?;
                    Some(format!("{writer}, which has changed a row of {}", name(copy.table)))
                })
            }),
        }
    }
    end(job, &leaf, |it| Progress { filled: ALL, built: transaction::next_xid(), ..it });
}

/// Each range has its own snapshot. That is enough, since the trigger keeps equal what is equal.
pub fn verify(job: &mut Job, leaf: Leaf) {
    let Leaf { copy, progress, .. } = leaf;
    let (last, mut noted) =
        (job.0.transaction(|| range_count(&leaf)).max(progress.verified), Instant::now());
    for range in progress.verified..=last {
        let is_equal = on_range(job, &leaf, || {
            note(&leaf, &mut noted, Progress { verified: range, ..progress });
            walk::verify(copy, range, range == last)
        });
        if !is_equal {
            job.0.transaction(|| copy.spoil());
            job.transaction(|_| refuse_changed(copy.table));
        }
    }
    end(job, &leaf, |progress| Progress { verified: ALL, ..progress });
}

fn range_count(leaf: &Leaf) -> u32 {
    walk::page_count(leaf.copy.table).div_ceil(RANGE_PAGES)
}

/// Runs a range's transaction, and then pauses as VACUUM would.
fn on_range<T>(job: &mut Job, leaf: &Leaf, work: impl FnOnce() -> T) -> T {
    let result = job.0.transaction(|| {
        // Writers may be waiting for this commit. A later one makes it durable.
        guc::set_local(c"synchronous_commit", "off");
        if !lock::relation_at_once(leaf.copy.table, Mode::AccessShare) {
            Session::with(|_| acquire((leaf.copy.table, Mode::AccessShare)));
        }
        work()
    });
    let delay = wait::vacuum_delay(RANGE_PAGES);
    if !delay.is_zero() {
        wait::nap(delay, Event(c"SnowflakeFillPause"));
    }
    result
}

fn note(leaf: &Leaf, noted: &mut Instant, progress: Progress) {
    if noted.elapsed() >= NOTE_EVERY && leaf.copy.condition().is_some() {
        progress.write(leaf.notes);
        *noted = Instant::now();
    }
}

fn end(job: &mut Job, leaf: &Leaf, change: impl FnOnce(Progress) -> Progress) {
    job.transaction(|_| change(as_now(leaf).progress).write(leaf.notes));
}

fn acquire(wanted: Lock) {
    Locker::yielding().await_grant(wanted);
    lock::relation(wanted.0, wanted.1);
}

/// Its table stays locked against a removal of the copy.
fn as_now(leaf: &Leaf) -> Leaf {
    acquire((leaf.copy.table, Mode::AccessShare));
    let now = Leaf::read(leaf.copy.table).filter(|now| now.copy == leaf.copy);
    now.unwrap_or_else(|| refuse_changed(leaf.copy.table))
}

/// The phases of CREATE INDEX CONCURRENTLY, but for its wait for old snapshots: the freeze has that.
pub fn index(job: &mut Job, leaf: Leaf) {
    let copy = leaf.copy;
    let hidden = || Hidden::locks(&Hidden::of(&[copy.table]));
    let needs = |_: &Leaf| [vec![(copy.table, Mode::ShareRowExclusive)], hidden()].concat();
    let create = |_: &Session, now: Leaf| {
        let stale = now.twins.iter().filter(|twin| !twin.is_valid || twin.original.is_none());
        stale.for_each(|twin| hidden::drop(twin.id));
        let create = || now.untwinned.iter().for_each(|index| Twin::create(copy, *index));
        role::restricted(owner::require(copy.table), create);
        Vec::from_iter(Twin::all(copy).into_iter().filter(|twin| !twin.is_valid))
    };
    let new = job.change(|_| as_now(&leaf), needs, create);
    // A lock on the table would keep its writers queued behind any DDL for as long as a build takes.
    let lock_copy = |twin: &Twin| {
        acquire((copy.id, Mode::ShareUpdateExclusive));
        if !Twin::all(copy).iter().any(|now| now.id == twin.id) {
            refuse_changed(copy.table);
        }
    };
    for twin in &new {
        job.transaction(|session| {
            lock_copy(twin);
            session.as_caller(|| twin.build(copy));
        });
        job.transaction(|session| {
            lock_copy(twin);
            Locker::yielding().await_holders(&[(copy.id, Mode::ShareRowExclusive)]);
            session.as_caller(|| twin.validate(copy));
            let progress = Progress::read(leaf.notes).unwrap_or_else(|| refuse_changed(copy.table));
            Progress { built: transaction::next_xid(), ..progress }.write(leaf.notes);
        });
    }
}

/// An older snapshot would not see the filled rows, or not find a deleted one through a twin.
pub fn freeze(job: &mut Job, leaf: Leaf) {
    let (copy, mut locker) = (leaf.copy, Locker::yielding());
    while job.transaction(|_| as_now(&leaf).steps()[0] == Step::Freeze) {
        let oldest = || {
            let holder: String = spi::one(OLDEST, &[])?;
            Some(format!("{holder}, which is older than the copy of {}", name(copy.table)))
        };
        if job.transaction(|_| utility::horizon(copy.table) >= Some(leaf.progress.built)) {
            job.transaction(|_| locker.await_grant((copy.id, Mode::ShareUpdateExclusive)));
            utility::freeze(&mut job.0, copy.id);
        } else {
            job.transaction(|_| poll(&mut locker, copy.table, oldest));
        }
    }
}
