//! The real lease logic for 256 holders, on a made-up store and clocks.
//!
//! Clocks are up to an hour wrong and step. Holders pause, shut down, die, and lose
//! their memory in a crash. Replies get lost, writes land late, and other holders act
//! between a read and a write.

use std::cell::RefCell;
use std::collections::HashMap;

use fastrand::Rng;
use snowflake_id::coordinator::failure::{Kind, Result};
use snowflake_id::coordinator::lease::{Claimant, Tenure, Terms, Token};
use snowflake_id::coordinator::store::{Entry, Key, Store, Version};
use snowflake_id::id::time::UnixMillis;

const HOLDERS: usize = 256;
const DURATION: i64 = 300_000;
const HOUR: i64 = 3_600_000;

struct Holder {
    claimant: Claimant,
    tenure: Tenure,
    skew: i64,
    paused_until: i64,
}

#[derive(Default)]
struct World {
    rng: Rng,
    time: i64,
    entries: HashMap<u32, (Entry, Version)>,
    late_writes: Vec<(u32, Option<Version>, Entry)>,
    /// `None` while its holder is in the middle of a call.
    holders: Vec<Option<Holder>>,
    /// The worker ID, start, end and holder of every span of time that was open to IDs.
    granted: Vec<(u32, UnixMillis, UnixMillis, u128)>,
    lost_replies: usize,
    takeovers: usize,
    given_back: usize,
    kept_in_a_crash: usize,
    taken_early: usize,
}

impl World {
    fn new_holder(&mut self) -> Holder {
        let claimant = Claimant { token: Token(self.rng.u128(..)), range: 0..=255, former: None };
        let skew = if self.rng.u8(..10) == 0 {
            self.rng.i64(-HOUR..HOUR)
        } else {
            self.rng.i64(-500..500)
        };
        Holder { claimant, tenure: Tenure::default(), skew, paused_until: 0 }
    }

    fn apply(&mut self, worker: u32, expected: Option<Version>, entry: Entry) -> bool {
        let matches = self.entries.get(&worker).map(|(_, version)| *version) == expected;
        if matches {
            self.entries
                .insert(worker, (entry, Version(expected.map_or(0, |version| version.0 + 1))));
        }
        matches
    }
}

struct Network<'a>(&'a RefCell<World>);

fn worker(key: Key) -> u32 {
    let Key::Lease(worker) = key else { panic!("leases use no counters") };
    worker.0
}

impl Store for Network<'_> {
    fn read(&mut self, key: Key) -> Result<Option<(Entry, Version)>> {
        Ok(self.0.borrow().entries.get(&worker(key)).cloned())
    }

    fn compare_and_set(
        &mut self,
        key: Key,
        expected: Option<Version>,
        entry: &Entry,
    ) -> Result<bool> {
        while self.0.borrow_mut().rng.u8(..3) == 0 {
            step(self.0);
        }
        let mut world = self.0.borrow_mut();
        match world.rng.u8(..10) {
            0 => world.late_writes.push((worker(key), expected, entry.clone())),
            1 => {
                world.lost_replies += usize::from(world.apply(worker(key), expected, entry.clone()))
            }
            _ => return Ok(world.apply(worker(key), expected, entry.clone())),
        }
        Err(Kind::Unreachable.because("The reply was lost."))
    }

    fn add(&mut self, _: Key, _: i64, _: &Entry) -> Result<Option<i64>> {
        unreachable!("leases never add")
    }

    fn remove(&mut self, _: Key) -> Result<bool> {
        unreachable!("leases are never removed")
    }

    fn check(&mut self) -> Result<()> {
        Ok(())
    }
}

/// One holder's turn.
fn step(cell: &RefCell<World>) {
    let mut world = cell.borrow_mut();
    world.time += 200;
    if world.rng.u8(..20) == 0
        && let Some((worker, expected, entry)) = world.late_writes.pop()
    {
        world.apply(worker, expected, entry);
    }
    let index = world.rng.usize(..HOLDERS);
    let Some(mut holder) = world.holders[index].take() else { return };
    match world.rng.u8(..100) {
        0 => holder = world.new_holder(),
        1 => holder.paused_until = world.time + world.rng.i64(..3 * DURATION).max(DURATION),
        2 => holder.skew += world.rng.i64(-DURATION..DURATION),
        3 | 4 => {
            holder.claimant.former =
                std::mem::take(&mut holder.tenure).lease.map(|lease| lease.worker);
        }
        5..10 if let Some((lease, granted_until)) = holder.tenure.end() => {
            drop(world);
            let outcome = holder.claimant.give_back(&mut Network(cell), lease, granted_until);
            world = cell.borrow_mut();
            world.given_back += usize::from(outcome.is_ok());
            holder = world.new_holder();
        }
        _ => {}
    }
    let now = UnixMillis(10 * HOUR + world.time + holder.skew);
    if world.time >= holder.paused_until
        && holder.tenure.lease.is_none_or(|lease| now >= lease.due_at(DURATION))
    {
        drop(world);
        let held = holder.tenure.lease;
        let terms =
            Terms { now, next: now, duration_millis: DURATION, latest_start: now.plus(HOUR) };
        let secured = holder.claimant.secure(&mut Network(cell), held, terms, |_, _| {});
        world = cell.borrow_mut();
        if let Ok(lease) = secured {
            assert!(lease.start < lease.horizon && lease.horizon > now);
            world.takeovers += usize::from(held.is_some_and(|held| held.worker != lease.worker));
            world.kept_in_a_crash +=
                usize::from(holder.claimant.former.take() == Some(lease.worker));
            if holder.tenure.adopt(lease).is_some() && lease.start > now.plus(3000) {
                world.taken_early += 1;
            }
        }
    }
    // A permit, for a cursor that may be far ahead of the clock.
    if let Some(lease) = holder.tenure.lease {
        let until = holder
            .tenure
            .grant(lease.worker, now.max(lease.start).plus(world.rng.i64(0..DURATION)));
        if until > lease.start {
            world.granted.push((lease.worker.0, lease.start, until, holder.claimant.token.0));
        }
    }
    world.holders[index] = Some(holder);
}

#[test]
fn no_two_holders_may_ever_issue_the_same_id() {
    for seed in 0..3 {
        let mut world = World { rng: Rng::with_seed(seed), ..World::default() };
        world.holders = (0..HOLDERS).map(|_| Some(world.new_holder())).collect();
        let cell = RefCell::new(world);
        (0..15_000).for_each(|_| step(&cell));

        let world = cell.into_inner();
        let events = [
            world.lost_replies,
            world.takeovers,
            world.given_back,
            world.kept_in_a_crash,
            world.taken_early,
        ];
        let mut granted = world.granted;
        assert!(events.iter().all(|count| *count > 100), "seed {seed} was too calm: {events:?}");
        granted.sort();
        for pair in granted.windows(2) {
            let ((worker, start, until, token), next) = (pair[0], pair[1]);
            let is_same_tenure = (start, token) == (next.1, next.3);
            let is_apart = worker != next.0 || until <= next.1;
            assert!(is_same_tenure || is_apart, "seed {seed}: {pair:?} overlap");
        }
    }
}
