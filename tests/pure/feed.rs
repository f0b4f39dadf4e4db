//! The real rule of feeds, against made-up transactions: under loom, and at random.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;

use fastrand::Rng;
use loom::sync::{Arc, Mutex};
use proptest::prelude::*;
use snowflake_id::id::feed::{Bound, Reach, Ring, Slot, Snapshot, Xid};
use snowflake_id::id::generator::{Cursor, Permit};
use snowflake_id::id::layout::Layout;
use snowflake_id::id::time::UnixMillis;
use snowflake_id::id::word::Word;
use snowflake_id::id::{Id, WorkerId};

use super::layouts::layout;
use super::loom_word::{LoomWord, explore};
use crate::support::seeded;

const NOW: UnixMillis = UnixMillis(0);
const FAR: UnixMillis = UnixMillis(1000);

/// PostgreSQL's table of transactions. A copy of it is a snapshot.
#[derive(Clone, Default)]
struct Transactions {
    assigned: u64,
    last_ended: u64,
    running: BTreeSet<u64>,
}

impl Transactions {
    fn begin(&mut self) -> Xid {
        self.assigned += 1;
        self.running.insert(self.assigned);
        Xid(self.assigned)
    }

    fn end(&mut self, xid: Xid) {
        self.running.remove(&xid.0);
        self.last_ended = self.last_ended.max(xid.0);
    }

    fn has_seen_end_of(&self, xid: Xid) -> bool {
        xid.0 <= self.last_ended && !self.running.contains(&xid.0)
    }

    fn next(&self) -> Xid {
        Xid(self.assigned + 1)
    }
}

/// A snapshot, and a way to look at the table as it is now.
struct View<'a>(&'a Transactions, &'a dyn Fn() -> Transactions);

impl Snapshot for View<'_> {
    fn has_missed_an_end_up_to(&self, last: Xid) -> bool {
        let has_ended = |xid| !self.1().running.contains(xid);
        last >= self.xmax() || self.0.running.range(..=last.0).any(has_ended)
    }

    fn xmin(&self) -> Xid {
        self.0.running.first().map_or(self.xmax(), |first| self.xmax().min(Xid(*first)))
    }

    fn xmax(&self) -> Xid {
        Xid(self.0.last_ended + 1)
    }

    fn was_running(&self, xid: Xid) -> bool {
        self.0.running.contains(&xid.0)
    }
}

struct Shared<W, const RING: usize> {
    layout: Layout,
    cursor: Cursor<W>,
    ring: Ring<W, RING>,
    slots: Vec<Slot<W>>,
}

impl<W: Word, const RING: usize> Shared<W, RING> {
    fn new(text: &str, slots: usize) -> Self {
        let slots = (0..slots).map(|_| Slot::default()).collect();
        Self { layout: layout(text), cursor: Cursor::default(), ring: Ring::default(), slots }
    }

    fn permit(&self, worker: u32, until: UnixMillis) -> (Permit, Reach) {
        let reach = Reach { worker: WorkerId(worker), ceiling: self.layout.boundary(until) };
        (Permit::new(self.layout, reach.worker, NOW, until, Rng::with_seed(0)), reach)
    }

    fn settled(&self, database: u64, snapshot: View, reach: Reach) -> Id {
        let bound = Bound::of_cursor(&self.layout, self.cursor.position(), Some(reach), FAR);
        self.ring.settle(&self.slots, database, &snapshot, bound).settled_id()
    }
}

/// A ring of one entry, so that the second commit is already merged.
fn race(commits: usize) {
    explore(move || {
        let feed = Shared::<LoomWord, 1>::new("epoch=0 time=20 machine=1 sequence=1", 1);
        let shared = Arc::new((feed, Mutex::new(Transactions::default())));
        let for_writer = shared.clone();
        let writer = loom::thread::spawn(move || {
            let (feed, transactions) = &*for_writer;
            let (slot, (mut permit, _)) =
                (feed.ring.claim(&feed.slots, 1, 1).unwrap(), feed.permit(1, FAR));
            let commit = |_| {
                let id = slot.draw_first(&mut permit, &feed.cursor, NOW).unwrap();
                let mut table = transactions.lock().unwrap();
                let xid = table.begin();
                table.end(xid);
                let next = table.next();
                drop(table);
                feed.ring.commit(slot, xid, next);
                (xid, id)
            };
            (0..commits).map(commit).collect::<Vec<_>>()
        });
        let snapshot = shared.1.lock().unwrap().clone();
        let settled = shared.0.settled(
            1,
            View(&snapshot, &|| shared.1.lock().unwrap().clone()),
            shared.0.permit(1, FAR).1,
        );
        for (xid, id) in writer.join().unwrap() {
            assert!(snapshot.has_seen_end_of(xid) || id > settled, "a row is missed");
        }
    });
}

#[test]
fn a_reader_misses_no_row_of_a_writer_that_races_with_it() {
    race(1);
}

#[test]
fn nor_while_the_ring_overflows() {
    race(3);
}

/// A transaction that has made IDs. It gets its own number only at its first write.
struct Open<'a> {
    slot: &'a Slot,
    database: u64,
    ids: Vec<Id>,
    xid: Option<Xid>,
    is_prepared: bool,
}

/// Writers in two databases, a worker ID that changes, and readers with snapshots of any age.
fn simulate(text: &str, seed: u64) {
    let (feed, mut rng) = (Shared::<AtomicU64, 2>::new(text, 6), Rng::with_seed(seed));
    let (mut table, mut snapshots) = (Transactions::default(), vec![Transactions::default()]);
    let (mut open, mut committed, mut answers) = (Vec::<Open>::new(), vec![], vec![]);
    let (mut permit, mut reach) = feed.permit(5, UnixMillis(3));
    // A prepared transaction's slot is freed some time after its end, with others at once.
    let mut ended = Vec::new();
    let free = |ended: &mut Vec<(&Slot, Xid)>, table: &Transactions| {
        for (slot, xid) in ended.drain(..) {
            feed.ring.commit(slot, xid, table.next());
            slot.release();
        }
    };
    if rng.bool() {
        // A long transaction that makes no ID.
        table.begin();
    }

    for _ in 0..200 {
        let (database, chosen) = (rng.u64(1..=2), rng.usize(..open.len().max(1)));
        match (rng.u8(..12), open.get_mut(chosen)) {
            (0..3, _) if let Some(slot) = feed.ring.claim(&feed.slots, 1, database) => {
                match slot.draw_first(&mut permit, &feed.cursor, NOW) {
                    Some(id) => open.push(Open {
                        slot,
                        database,
                        ids: vec![id],
                        xid: None,
                        is_prepared: false,
                    }),
                    None => slot.release(),
                }
            }
            (3, Some(writer)) if !writer.is_prepared => {
                writer.ids.extend(permit.draw(&feed.cursor, NOW))
            }
            (4, Some(writer)) => {
                let xid = *writer.xid.get_or_insert_with(|| table.begin());
                if rng.bool() {
                    writer.slot.prepare(xid);
                    writer.is_prepared = true;
                }
            }
            (5..8, Some(_)) => {
                let writer = open.swap_remove(chosen);
                let xid = writer.xid.unwrap_or_else(|| table.begin());
                table.end(xid);
                if rng.u8(..4) > 0 {
                    committed.extend(writer.ids.iter().map(|id| (writer.database, xid, *id)));
                    ended.push((writer.slot, xid));
                } else {
                    writer.slot.release();
                }
                if !writer.is_prepared {
                    free(&mut ended, &table);
                }
            }
            (8, _) => {
                feed.cursor.raise(reach.ceiling);
                let until = feed.layout.time_of(feed.cursor.position()).plus(3);
                feed.cursor.raise(feed.layout.boundary(until.plus(-2)));
                (permit, reach) = feed.permit(rng.u32(1..8), until);
            }
            (9, _) => snapshots.push(table.clone()),
            _ => {
                let old = &snapshots[rng.usize(..snapshots.len())];
                answers.push((
                    database,
                    old.clone(),
                    feed.settled(database, View(old, &|| table.clone()), reach),
                ));

                // With a new snapshot, only an open writer of that database holds it back.
                free(&mut ended, &table);
                let settled = feed.settled(database, View(&table, &|| table.clone()), reach);
                answers.push((database, table.clone(), settled));
                let floor = open.iter().filter(|w| w.database == database).map(|w| w.ids[0]).min();
                let is_due = |(of, _, id): &&(u64, Xid, Id)| {
                    *of == database && floor.is_none_or(|floor| *id < floor)
                };
                assert!(committed.iter().filter(is_due).all(|row| row.2 <= settled), "it lags");
            }
        }
    }
    for (database, snapshot, settled) in &answers {
        let mut hidden = committed
            .iter()
            .filter(|(of, xid, _)| of == database && !snapshot.has_seen_end_of(*xid));
        assert!(hidden.all(|row| row.2 > *settled), "a row is missed");
    }
    assert!(!answers.is_empty() && !committed.is_empty());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..seeded() })]

    #[test]
    fn no_hidden_row_is_ever_settled_and_every_other_is(seed: u64) {
        simulate("epoch=0 time=20 machine=3 sequence=2", seed);
        simulate("epoch=0 time=20 sequence=2 machine=3", seed);
    }
}
