//! Leases on worker IDs.
//!
//! The store holds a horizon for each worker ID, which only rises. A holder
//! issues IDs whose time is under the horizon that it wrote, and a successor
//! starts at the horizon that it replaced. Their IDs cannot meet, however wrong
//! the clocks are and however long either pauses: a clock only decides when an
//! ID is considered free.

use std::ops::RangeInclusive;

use super::failure::{Kind, Result};
use super::store::{Entry, Key, Store};
use crate::id::WorkerId;
use crate::id::time::UnixMillis;

/// A compare-and-set can lose to a late write of our own, so losing once does
/// not show that the ID is taken.
const TRIES_PER_WORKER_ID: usize = 3;

/// Names one holder. Random, and new at each start of a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(pub u128);

/// The right to issue IDs as `worker` with times from `floor` up to `horizon`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub worker: WorkerId,
    pub floor: UnixMillis,
    pub horizon: UnixMillis,
}

impl Lease {
    /// Whether a third of it is used, which leaves two thirds for retries.
    pub fn is_due(&self, latest: UnixMillis, duration_millis: i64) -> bool {
        self.horizon.since(latest) <= duration_millis * 2 / 3
    }
}

pub struct Claimant {
    pub token: Token,
    pub range: RangeInclusive<u32>,
}

impl Claimant {
    /// Extends `held` to `horizon` or, if it is gone, claims another worker ID.
    /// On failure `held` stays good up to its own horizon.
    pub fn secure(
        &self,
        store: &mut impl Store,
        held: Option<Lease>,
        now: UnixMillis,
        horizon: UnixMillis,
    ) -> Result<Lease> {
        // Each claimant searches from a place of its own, so that a fleet that
        // starts at once does not fight over the lowest IDs.
        let (first, last) = (*self.range.start(), *self.range.end());
        let start = first + (self.token.0 % (u128::from(last - first) + 1)) as u32;
        let others = (start..=last).chain(first..start).map(WorkerId);

        for worker in held.map(|lease| lease.worker).into_iter().chain(others) {
            let known_floor = held.filter(|lease| lease.worker == worker).map(|lease| lease.floor);
            let wanted = Lease { worker, floor: known_floor.unwrap_or_default(), horizon };
            if let Some(lease) = self.try_for(store, wanted, now)? {
                return Ok(lease);
            }
        }
        Err(Kind::Full.because(format!("All worker IDs from {first} to {last} are leased.")))
    }

    fn try_for(
        &self,
        store: &mut impl Store,
        wanted: Lease,
        now: UnixMillis,
    ) -> Result<Option<Lease>> {
        let key = Key::Lease(wanted.worker);
        for _ in 0..TRIES_PER_WORKER_ID {
            let stored = store.read(key)?;
            let mut lease = wanted;
            if let Some((entry, _)) = &stored {
                let horizon = UnixMillis(entry.number);
                lease.horizon = lease.horizon.max(horizon);
                lease.floor = if Token(entry.field(key, 0)?) == self.token {
                    // From the store, since the reply to our claim may have been lost.
                    UnixMillis(entry.field(key, 1)?)
                } else if horizon < now {
                    horizon
                } else {
                    return Ok(None);
                };
            }
            let entry =
                Entry::new(lease.horizon.0, format_args!("{} {}", self.token.0, lease.floor.0));
            if store.compare_and_set(key, stored.map(|(_, version)| version), &entry)? {
                return Ok(Some(lease));
            }
        }
        Ok(None)
    }
}
