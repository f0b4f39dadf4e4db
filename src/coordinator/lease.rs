//! Leases on worker IDs.
//!
//! The store holds a horizon for each worker ID. A holder issues IDs whose time is
//! under the horizon that it wrote, and a successor starts at the horizon that it
//! replaced. Their IDs cannot meet, however wrong the clocks are and however long
//! either pauses: a clock only decides when an ID is considered free.
//!
//! A horizon falls only when its holder has stopped issuing for good, and then no
//! further than to the end of what that holder may have issued.

use std::ops::RangeInclusive;

use super::failure::{Failure, Kind, Result};
use super::store::{Entry, Key, Store};
use crate::id::{UnixMillis, WorkerId};

/// A compare-and-set can lose to a late write of our own, so losing once does
/// not show that the ID is taken.
const TRIES_PER_WORKER_ID: usize = 3;

/// So many refusals in one search point to a fault of the whole store.
const MAX_REJECTIONS: usize = 3;

/// A lease that was given back is free this long before its horizon, which is about a
/// second after the shutdown. A quick restart then need not wait.
const HANDOVER_MILLIS: i64 = 3000;

/// Names one holder. Random, and new at each start of a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u128);

/// Stands in an entry that was given back.
const NOBODY: Token = Token(0);

/// The right to issue IDs as `worker` with times from `start` up to `horizon`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub worker: WorkerId,
    pub start: UnixMillis,
    pub horizon: UnixMillis,
    /// IDs that the holder knows nothing of may reach this far. It is the start, or a
    /// horizon that the holder wrote before it lost its memory in a crash.
    inherited: UnixMillis,
}

impl Lease {
    /// When a third of it is used, which leaves two thirds for retries.
    pub fn due_at(&self, duration_millis: i64) -> UnixMillis {
        self.horizon.plus(-duration_millis * 2 / 3)
    }
}

/// A holder's lease, and how much of it its permits have used.
#[derive(Default)]
pub struct Tenure {
    pub lease: Option<Lease>,
    /// No permit under this or an earlier lease reaches further.
    granted_until: UnixMillis,
}

impl Tenure {
    /// Cuts a permit down to the lease: to nothing, if `worker` has been replaced.
    pub fn grant(&mut self, worker: WorkerId, until: UnixMillis) -> UnixMillis {
        let lease = self.lease.filter(|lease| lease.worker == worker);
        let until = lease.map(|lease| lease.horizon.min(until)).unwrap_or_default();
        self.granted_until = self.granted_until.max(until);
        until
    }

    /// Unless `lease` only extends the last one, returns the time where IDs must go on. That is
    /// above the last holder's IDs, for uniqueness. It is above our own permits too, which ends
    /// them: two worker IDs in one tick would break the order.
    pub fn adopt(&mut self, lease: Lease) -> Option<UnixMillis> {
        let held = self.lease.replace(lease);
        let is_new =
            held.is_none_or(|held| (held.worker, held.start) != (lease.worker, lease.start));
        is_new.then(|| lease.start.max(self.granted_until))
    }

    /// Grants nothing more. Returns the lease, and the end of all permits.
    pub fn end(&mut self) -> Option<(Lease, UnixMillis)> {
        Some((self.lease.take()?, self.granted_until))
    }
}

/// The times that a claim or a renewal goes by.
#[derive(Clone, Copy)]
pub struct Terms {
    pub now: UnixMillis,
    /// The time of the claimant's next ID, which is not before `now`.
    pub next: UnixMillis,
    pub duration_millis: i64,
    /// The claimant could make no ID under a lease that starts later.
    pub latest_start: UnixMillis,
}

/// What came of trying for one worker ID.
enum Attempt {
    Won(Lease),
    Taken,
    /// It was given back, with a horizon that the clock has not reached.
    NotYetFree(UnixMillis),
}

pub struct Claimant {
    pub token: Token,
    pub range: RangeInclusive<u32>,
    /// The worker ID that this token held before a crash.
    pub former: Option<WorkerId>,
}

impl Claimant {
    /// Extends `held` or, if it is gone, claims another worker ID. On failure `held` stays
    /// good up to its own horizon.
    ///
    /// A worker ID that was given back is safe at any time, but dates IDs from its horizon on.
    /// So one whose horizon is ahead of the clock is taken only if no other is free.
    ///
    /// An entry that cannot be used is passed over, and `passed_over` learns why.
    pub fn secure(
        &self,
        store: &mut impl Store,
        held: Option<Lease>,
        terms: Terms,
        mut passed_over: impl FnMut(WorkerId, &Failure),
    ) -> Result<Lease> {
        // Each claimant searches from a place of its own, so that a fleet that
        // starts at once does not fight over the lowest IDs.
        let (first, last) = (*self.range.start(), *self.range.end());
        let origin = first + (self.token.0 % (u128::from(last - first) + 1)) as u32;
        let own = held.map(|lease| lease.worker).or(self.former);
        let others = (origin..=last).chain(first..origin).map(WorkerId);

        let mut detail = format!("All worker IDs from {first} to {last} are leased.");
        let (mut rejections, mut given_back) = (0, Vec::new());
        let (soon, latest) = (terms.now.plus(HANDOVER_MILLIS), terms.latest_start);
        for worker in own.into_iter().chain(others.filter(|worker| Some(*worker) != own)) {
            let held = held.filter(|lease| lease.worker == worker);
            let failure = match self.try_for(store, worker, held, terms, soon) {
                Ok(Attempt::Won(lease)) => return Ok(lease),
                Ok(Attempt::Taken) => continue,
                Ok(Attempt::NotYetFree(horizon)) => {
                    given_back.push((horizon, worker));
                    continue;
                }
                Err(failure) => failure,
            };
            rejections += usize::from(failure.kind == Kind::Rejected);
            // A lock on our own entry may well go before the lease runs out.
            let may_pass =
                failure.kind == Kind::Rejected && held.is_some_and(|held| terms.now < held.horizon);
            if failure.is_outage() || may_pass || rejections == MAX_REJECTIONS {
                return Err(failure);
            }
            passed_over(worker, &failure);
            let why = failure.detail;
            detail = format!("All worker IDs from {first} to {last} are leased or unusable. {why}");
        }
        given_back.sort_by_key(|(horizon, _)| *horizon);
        for (_, worker) in given_back {
            let held = held.filter(|lease| lease.worker == worker);
            if let Attempt::Won(lease) = self.try_for(store, worker, held, terms, latest)? {
                return Ok(lease);
            }
        }
        Err(Kind::Full.because(detail))
    }

    /// A worker ID that was given back counts as free if its horizon is before `free_before`.
    fn try_for(
        &self,
        store: &mut impl Store,
        worker: WorkerId,
        held: Option<Lease>,
        terms: Terms,
        free_before: UnixMillis,
    ) -> Result<Attempt> {
        let key = Key::Lease(worker);
        let (start, inherited) = held.map(|held| (held.start, held.inherited)).unwrap_or_default();
        for _ in 0..TRIES_PER_WORKER_ID {
            let stored = store.read(key)?;
            let mut lease = Lease { worker, start, horizon: UnixMillis(0), inherited };
            if let Some((entry, _)) = &stored {
                let (holder, old_horizon) = (Token(entry.field(key, 0)?), UnixMillis(entry.number));
                lease.start = match holder {
                    // From the store, since the reply to our claim may have been lost.
                    _ if holder == self.token => UnixMillis(entry.field(key, 1)?),
                    NOBODY if old_horizon >= free_before => {
                        return Ok(Attempt::NotYetFree(old_horizon));
                    }
                    NOBODY => old_horizon,
                    _ if old_horizon < terms.now => old_horizon,
                    _ => return Ok(Attempt::Taken),
                };
                lease.horizon = old_horizon;
                lease.inherited =
                    if held.is_some() { inherited.max(lease.start) } else { old_horizon };
            }
            lease.horizon =
                terms.next.max(lease.start).plus(terms.duration_millis).max(lease.horizon);
            let entry = entry(self.token, lease.start, lease.horizon);
            if store.compare_and_set(key, stored.map(|(_, version)| version), &entry)? {
                return Ok(Attempt::Won(lease));
            }
        }
        Ok(Attempt::Taken)
    }

    /// Frees the worker ID. The holder must never issue under `lease` again, and
    /// must have issued nothing at or after `granted_until`.
    pub fn give_back(
        &self,
        store: &mut impl Store,
        lease: Lease,
        granted_until: UnixMillis,
    ) -> Result<()> {
        let key = Key::Lease(lease.worker);
        for _ in 0..TRIES_PER_WORKER_ID {
            let Some((stored, version)) = store.read(key)? else { break };
            if Token(stored.field(key, 0)?) != self.token {
                break;
            }
            // The stored start is higher than ours if a reply to a new claim was lost.
            let start = UnixMillis(stored.field(key, 1)?);
            let horizon = granted_until.min(lease.horizon).max(lease.inherited).max(start);
            if store.compare_and_set(key, Some(version), &entry(NOBODY, start, horizon))? {
                break;
            }
        }
        Ok(())
    }
}

fn entry(holder: Token, start: UnixMillis, horizon: UnixMillis) -> Entry {
    Entry::new(horizon.0, format_args!("{} {}", holder.0, start.0))
}
