//! The real generator and mark code under loom.

use fastrand::Rng;
use loom::sync::atomic::{AtomicI64, Ordering::SeqCst};
use loom::sync::{Arc, Mutex, MutexGuard};
use snowflake_id::id::WorkerId;
use snowflake_id::id::generator::{Cursor, Permit, random_start};
use snowflake_id::id::mark::{Fingerprint, Mark, MarkStore, Rules, Written};
use snowflake_id::id::time::UnixMillis;

use super::layouts::layout;
use super::loom_word::{LoomWord, explore};
use crate::support::assert_rising_and_distinct;

#[derive(Clone, Copy, Default)]
struct Marks {
    /// What a reader of the sequence gets.
    visible: Mark,
    durable: Mark,
    written: Option<Written>,
}

#[derive(Default)]
struct Disk {
    marks: Mutex<Marks>,
    writer: Mutex<()>,
    /// How often a foreign mark has raised the cursor. Only the writer changes it.
    raises: std::sync::atomic::AtomicUsize,
}

/// A write takes two steps, so that others can see a mark that is not yet durable.
struct Store<'a>(&'a Disk, Option<MutexGuard<'a, ()>>);

impl MarkStore for Store<'_> {
    fn read(&self) -> Mark {
        self.0.marks.lock().unwrap().visible
    }

    fn written(&self) -> Option<Written> {
        self.0.marks.lock().unwrap().written
    }

    fn lock(&mut self, may_wait: bool) -> bool {
        self.1 = if may_wait { self.0.writer.lock().ok() } else { self.0.writer.try_lock().ok() };
        self.1.is_some()
    }

    fn record(&mut self, written: Written) {
        self.0.marks.lock().unwrap().written = Some(written);
    }

    fn note_takeover(&mut self, has_raised: bool) {
        self.0.raises.fetch_add(has_raised.into(), SeqCst);
    }

    fn write(&mut self, mark: Mark) {
        let old = std::mem::replace(&mut self.0.marks.lock().unwrap().visible, mark);
        assert!(mark.time() > old.time(), "a mark fell");
        self.0.marks.lock().unwrap().durable = mark;
    }
}

impl Disk {
    fn durable(&self) -> Mark {
        self.marks.lock().unwrap().durable
    }
}

/// One start of a server. A tick holds two IDs and a mark covers one tick, so a
/// few draws meet the carry, the ceiling and a new mark.
struct Start {
    rules: Rules,
    cursor: Cursor<LoomWord>,
    disk: Disk,
    highest_returned: AtomicI64,
}

impl Start {
    fn new(mark: Mark) -> Arc<Self> {
        let layout = layout("epoch=0 unit=1s time=20 machine=1 sequence=1");
        let fingerprint = Fingerprint::of(&layout);
        Arc::new(Self {
            rules: Rules { layout, fingerprint, max_lead_millis: 0, max_lag_millis: None },
            cursor: Cursor::default(),
            disk: Disk {
                marks: Mutex::new(Marks { visible: mark, durable: mark, written: None }),
                ..Disk::default()
            },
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
                    self.rules.reserve(&mut Store(&self.disk, None), &self.cursor, now, start);
                permit = Some(Permit::new(layout, WorkerId(1), now, until.unwrap(), rng));
            };
            assert!(id.get() > before, "an ID is below one returned before its call began");
            let mark = self.disk.durable();
            assert!(layout.split(id).unwrap().created_at < mark.time(), "an ID is above the mark");
            self.highest_returned.fetch_max(id.get(), SeqCst);
            id.get()
        };
        clock.iter().copied().map(UnixMillis).map(next).collect()
    }
}

/// One connection runs alone at the times `before`, and then two run at once.
fn check(before: &'static [i64], first: &'static [i64], second: &'static [i64]) {
    explore(move || {
        let start = Start::new(Mark::default());
        start.connection(before);
        let shared = start.clone();
        let other = loom::thread::spawn(move || shared.connection(second));
        let lists = [start.connection(first), other.join().unwrap()];
        assert_rising_and_distinct(&lists);

        let restarted = Start::new(start.disk.durable());
        assert!(restarted.connection(&[0])[0] > *lists.concat().iter().max().unwrap());
    });
}

#[test]
fn a_burst_through_the_ceiling_is_unique_ordered_and_under_the_mark() {
    check(&[], &[5000, 5000], &[5000]);
}

#[test]
fn so_are_ids_made_as_the_clock_reaches_the_mark() {
    check(&[], &[5500, 6000], &[5999]);
}

#[test]
fn so_are_ids_made_as_the_clock_steps_back() {
    check(&[], &[9000, 2000], &[8000]);
}

#[test]
fn so_are_ids_made_while_the_mark_is_extended_early() {
    check(&[5000], &[5700], &[5800, 6000]);
}

#[test]
fn the_margin_doubles_from_10_ms_to_a_second() {
    loom::model(|| {
        let start = Start::new(Mark(100_000));
        let margins = (1..=9).map(|n| {
            let (target, store) = (UnixMillis(n * 100_000), &mut Store(&start.disk, None));
            let tick = start.rules.layout.boundary(target);
            start.rules.reserve(store, &start.cursor, UnixMillis(0), tick).unwrap().since(target)
        });
        assert_eq!(margins.collect::<Vec<_>>(), [10, 20, 40, 80, 160, 320, 640, 1000, 1000]);
    });
}

#[test]
fn copies_of_a_busy_databases_mark_add_up_to_no_lead() {
    loom::model(|| {
        let twitter = layout("twitter");
        let fingerprint = Fingerprint::of(&twitter);
        let rules =
            Rules { layout: twitter, fingerprint, max_lead_millis: 0, max_lag_millis: None };
        let (template, cursor) = (Disk::default(), Cursor::<LoomWord>::default());
        let at = |millis| UnixMillis(1_800_000_000_000).plus(millis);
        let reserve = |disk: &Disk, now| {
            rules
                .reserve(&mut Store(disk, None), &cursor, now, twitter.position_at(now).unwrap())
                .unwrap();
        };
        (0..10).for_each(|second| reserve(&template, at(second * 1000)));
        for now in (0..15).map(|round| at(10_000 + round * 20)) {
            reserve(&template, now);
            let mark = template.durable();
            let marks = Mutex::new(Marks { visible: mark, durable: mark, written: None });
            let copy = Disk { marks, ..Disk::default() };
            reserve(&copy, now);
            assert_eq!(copy.raises.load(SeqCst), 1);
            template.marks.lock().unwrap().written.as_mut().unwrap().restart_margin();
            let next = twitter.time_of(cursor.position());
            assert!(next >= mark.time() && next.since(now) <= 1000);
        }
    });
}

#[test]
fn the_stored_form_of_a_mark_is_frozen() {
    loom::model(|| {
        let twitter = layout("twitter");
        let fingerprint = Fingerprint::of(&twitter);
        let rules =
            Rules { layout: twitter, fingerprint, max_lead_millis: 0, max_lag_millis: None };
        let (disk, now) = (Disk::default(), UnixMillis(1_800_000_000_000));
        let cursor = Cursor::<LoomWord>::default();
        rules
            .reserve(&mut Store(&disk, None), &cursor, now, twitter.position_at(now).unwrap())
            .unwrap();
        assert_eq!(disk.durable(), Mark(431912 << 44 | 1_800_000_001_000));
    });
}
