//! The real generator and mark code under loom.

use fastrand::Rng;
use loom::sync::atomic::{AtomicI64, Ordering::SeqCst};
use loom::sync::{Arc, Mutex};
use snowflake_id::id::WorkerId;
use snowflake_id::id::generator::{Cursor, Permit, random_start};
use snowflake_id::id::mark::{Fingerprint, Mark, MarkStore, Rules};
use snowflake_id::id::time::UnixMillis;

use super::layouts::layout;
use super::loom_word::{LoomWord, explore};
use crate::support::assert_rising_and_distinct;

#[derive(Default)]
struct Disk {
    mark: Mark,
    is_ours: bool,
}

impl MarkStore for Disk {
    fn read(&self) -> Mark {
        self.mark
    }

    fn is_ours(&self, _: Mark) -> bool {
        self.is_ours
    }

    fn write(&mut self, mark: Mark) {
        *self = Self { mark, is_ours: true };
    }
}

/// One start of a server. A tick holds two IDs and a mark covers one tick, so a
/// few draws meet the carry, the ceiling and a new mark.
struct Start {
    rules: Rules,
    cursor: Cursor<LoomWord>,
    disk: Mutex<Disk>,
    highest_returned: AtomicI64,
}

impl Start {
    fn new(mark: Mark) -> Arc<Self> {
        let layout = layout("epoch=0 unit=1s time=20 machine=1 sequence=1");
        let fingerprint = Fingerprint::of(&layout);
        Arc::new(Self {
            rules: Rules { layout, fingerprint, max_lead_millis: 0, max_lag_millis: None },
            cursor: Cursor::default(),
            disk: Mutex::new(Disk { mark, is_ours: false }),
            highest_returned: AtomicI64::new(-1),
        })
    }

    /// A connection that makes one ID at each reading of the clock.
    fn connection(&self, clock: &[i64]) -> Vec<i64> {
        let layout = self.rules.layout;
        let mut permit: Option<Permit> = None;
        let next = |now: UnixMillis| {
            let before = self.highest_returned.fetch_add(0, SeqCst);
            let id = loop {
                if let Some(id) = permit.as_mut().and_then(|permit| permit.draw(&self.cursor, now))
                {
                    break id;
                }
                let mut rng = Rng::with_seed(0);
                let start = random_start(&layout, now, &mut rng).unwrap();
                let until =
                    self.rules.reserve(&mut *self.disk.lock().unwrap(), &self.cursor, now, start);
                permit = Some(Permit::new(layout, WorkerId(1), now, until.unwrap(), rng));
            };
            assert!(id.get() > before, "an ID is below one returned before its call began");
            let mark = self.disk.lock().unwrap().mark;
            assert!(layout.split(id).unwrap().created_at < mark.time(), "an ID is above the mark");
            self.highest_returned.fetch_max(id.get(), SeqCst);
            id.get()
        };
        clock.iter().copied().map(UnixMillis).map(next).collect()
    }
}

fn check(first: &'static [i64], second: &'static [i64]) {
    explore(move || {
        let start = Start::new(Mark::default());
        let shared = start.clone();
        let other = loom::thread::spawn(move || shared.connection(second));
        let lists = [start.connection(first), other.join().unwrap()];
        assert_rising_and_distinct(&lists);

        let restarted = Start::new(start.disk.lock().unwrap().mark);
        assert!(restarted.connection(&[0])[0] > *lists.concat().iter().max().unwrap());
    });
}

#[test]
fn a_burst_through_the_ceiling_is_unique_ordered_and_under_the_mark() {
    check(&[5000, 5000], &[5000]);
}

#[test]
fn so_are_ids_made_as_the_clock_reaches_the_mark() {
    check(&[5500, 6000], &[5999]);
}

#[test]
fn so_are_ids_made_as_the_clock_steps_back() {
    check(&[9000, 2000], &[8000]);
}

#[test]
fn the_stored_form_of_a_mark_is_frozen() {
    loom::model(|| {
        let twitter = layout("twitter");
        let fingerprint = Fingerprint::of(&twitter);
        let rules =
            Rules { layout: twitter, fingerprint, max_lead_millis: 0, max_lag_millis: None };
        let (mut disk, now) = (Disk::default(), UnixMillis(1_800_000_000_000));
        let cursor = Cursor::<LoomWord>::default();
        rules.reserve(&mut disk, &cursor, now, twitter.position_at(now).unwrap()).unwrap();
        assert_eq!(disk.mark, Mark(431912 << 44 | 1_800_000_001_000));
    });
}
