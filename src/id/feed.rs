//! Which IDs are *settled* for a snapshot: no row that it cannot see will ever commit
//! with one of them.
//!
//! A reader that polls for IDs above the last one it saw loses rows, because a lower ID
//! can commit later. So before a transaction draws its first ID, it publishes a *floor*
//! under all that it will draw. A reader loads the cursor and then the floors, and stays
//! under the least. A writer whose floor it misses draws after that load of the cursor.
//!
//! That is not enough: a writer may commit and withdraw its floor between the reader's
//! snapshot and the reader's look. Its rows are then invisible, and nothing holds the
//! reader back. So a writer first adds its floor to a *ring* of recent commits, and the
//! reader counts those that its snapshot does not see. An entry that is about to be
//! overwritten is first merged into one that stands for all older entries.
//!
//! The reader needs no lock; [`Ring::settle`] says why.

use std::sync::atomic::AtomicU64;

use super::generator::{Cursor, Permit};
use super::layout::{Layout, Position};
use super::time::UnixMillis;
use super::word::Word;
use super::{Id, WorkerId};

/// A transaction ID with its epoch, so that it never wraps. Zero means none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Xid(pub u64);

/// The lowest ID that is not settled. It can be one more than the highest ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bound(u64);

impl Bound {
    /// Below every ID of the tick that holds `position`.
    pub fn before_tick(layout: &Layout, position: Position) -> Self {
        Self(layout.lowest_of_tick(position))
    }

    /// Above every ID that has been drawn, and not above any that will be, also after a
    /// crash. `latest` must be read together with `cursor`.
    pub fn of_cursor(
        layout: &Layout,
        cursor: Position,
        latest: Option<Reach>,
        durable_until: UnixMillis,
    ) -> Self {
        let position = cursor.min(layout.boundary(durable_until));
        match latest {
            // A worker ID changes only at a tick that no permit has reached.
            Some(Reach { worker, ceiling })
                if position < ceiling && !layout.starts_tick(position) =>
            {
                Self(layout.compose(Position(position.0 - 1), layout.worker_bits(worker)).0 + 1)
            }
            _ => Self::before_tick(layout, position),
        }
    }

    pub fn settled_id(self) -> Id {
        Id(self.0.saturating_sub(1))
    }
}

/// How far a permit goes, and for which worker.
#[derive(Clone, Copy)]
pub struct Reach {
    pub worker: WorkerId,
    pub ceiling: Position,
}

pub trait Snapshot {
    /// Every lower transaction had ended when it was taken.
    fn xmin(&self) -> Xid;
    /// One more than the highest transaction that had ended.
    fn xmax(&self) -> Xid;
    /// For a transaction between those two.
    fn was_running(&self, xid: Xid) -> bool;
    /// Whether a transaction up to `last` may have ended since it was taken.
    fn has_missed_an_end_up_to(&self, last: Xid) -> bool;

    fn has_seen_end_of(&self, xid: Xid) -> bool {
        xid < self.xmin() || xid < self.xmax() && !self.was_running(xid)
    }

    /// Whether it was surely taken after a moment when `next_xid` was not yet assigned.
    fn is_later_than(&self, next_xid: Xid) -> bool {
        self.xmax() > next_xid
    }
}

/// An ID, or none. The default is none.
#[derive(Default)]
struct Floor<W>(W);

impl<W: Word> Floor<W> {
    fn get(&self) -> Option<Id> {
        self.0.load().checked_sub(1).map(Id)
    }

    fn set(&self, floor: Option<Id>) {
        self.0.store(floor.map_or(0, |id| id.0 + 1));
    }
}

/// Belongs to a connection, or to a transaction that it has prepared. Each is on a cache
/// line of its own.
#[derive(Default)]
#[repr(align(64))]
pub struct Slot<W = AtomicU64> {
    /// Zero if the slot is free.
    process: W,
    database: W,
    floor: Floor<W>,
    prepared_as: W,
}

/// An open or prepared transaction that has made an ID.
pub struct Writer {
    pub process: u64,
    pub database: u64,
    pub first_id: Id,
    pub prepared_as: Option<Xid>,
}

impl<W: Word> Slot<W> {
    /// Draws a transaction's first ID. Later ones are higher, so they need nothing more.
    pub fn draw_first(
        &self,
        permit: &mut Permit,
        cursor: &Cursor<W>,
        now: UnixMillis,
    ) -> Option<Id> {
        self.floor.set(Some(permit.floor(cursor)?));
        let id = permit.draw(cursor, now);
        self.floor.set(id);
        id
    }

    /// For a transaction that has ended without writing a row.
    pub fn withdraw(&self) {
        self.floor.set(None);
    }

    /// Leaves the slot to a prepared transaction, which any connection may finish.
    pub fn prepare(&self, xid: Xid) {
        self.prepared_as.store(xid.0);
    }

    pub fn release(&self) {
        self.withdraw();
        self.prepared_as.store(0);
        self.process.store(0);
    }

    /// If the slot changes hands meanwhile, its old floor is in the ring by then.
    pub fn writer(&self) -> Option<Writer> {
        let first_id = self.floor.get()?;
        let prepared_as = Some(Xid(self.prepared_as.load())).filter(|xid| xid.0 != 0);
        let (process, database) = (self.process.load(), self.database.load());
        Some(Writer { process, database, first_id, prepared_as })
    }
}

#[derive(Default)]
struct Commit<W> {
    floor: Floor<W>,
    database: W,
    xid: W,
    /// The next transaction ID at a moment when the commit was visible. It never falls
    /// from one entry to the next.
    next_xid: W,
}

impl<W: Word> Commit<W> {
    fn may_be_after(&self, snapshot: &impl Snapshot) -> bool {
        !snapshot.is_later_than(Xid(self.next_xid.load()))
    }
}

/// All that the feed shares, apart from the slots.
pub struct Ring<W, const SIZE: usize> {
    /// No later slot has ever been claimed.
    slots_in_use: W,
    count: W,
    /// The least floor and the highest transaction IDs of all overwritten entries.
    merged: Commit<W>,
    entries: [Commit<W>; SIZE],
}

impl<W: Word, const SIZE: usize> Default for Ring<W, SIZE> {
    fn default() -> Self {
        let (slots_in_use, count, merged) = Default::default();
        Self { slots_in_use, count, merged, entries: std::array::from_fn(|_| Commit::default()) }
    }
}

impl<W: Word, const SIZE: usize> Ring<W, SIZE> {
    /// `process` is not zero.
    pub fn claim<'a>(
        &self,
        slots: &'a [Slot<W>],
        process: u64,
        database: u64,
    ) -> Option<&'a Slot<W>> {
        let take = |slot: &Slot<W>| slot.process.fetch_update(|old| (old == 0).then_some(process));
        let index = slots.iter().position(|slot| take(slot).is_some())?;
        self.slots_in_use.fetch_max(index as u64 + 1);
        slots[index].database.store(database);
        Some(&slots[index])
    }

    pub fn in_use<'a>(&self, slots: &'a [Slot<W>]) -> &'a [Slot<W>] {
        &slots[..self.slots_in_use.load() as usize]
    }

    /// Moves the floor of a transaction that has committed from its slot to the ring.
    /// Callers must take turns.
    pub fn commit(&self, slot: &Slot<W>, xid: Xid, next_xid: Xid) {
        let count = self.count.load();
        let (entry, merged) = (self.entry(count), &self.merged);
        let next_xid = next_xid.0.max(self.entry(count + SIZE as u64 - 1).next_xid.load());
        if let Some(floor) = entry.floor.get() {
            merged.floor.set(Some(merged.floor.get().map_or(floor, |least| least.min(floor))));
            merged.xid.fetch_max(entry.xid.load());
            merged.next_xid.store(entry.next_xid.load());
        }
        entry.floor.set(slot.floor.get());
        entry.database.store(slot.database.load());
        entry.xid.store(xid.0);
        entry.next_xid.store(next_xid);
        self.count.store(count + 1);
        slot.withdraw();
    }

    /// Lowers `bound` to the floor of every writer in `database` that `snapshot` may not
    /// see. The caller must have made `bound` after the snapshot.
    ///
    /// A floor moves as follows, and is in its new place before it leaves the old:
    ///
    /// 1. The writer puts it in its slot, and then draws. A floor that we miss here is above `bound`.
    /// 2. After the commit it goes to the ring. A floor that has left its slot is found there.
    /// 3. A later commit merges it, and then overwrites its entry. Whatever we read from an entry
    ///    that is being overwritten, the merged one already stands for it and for all older ones.
    pub fn settle(
        &self,
        slots: &[Slot<W>],
        database: u64,
        snapshot: &impl Snapshot,
        bound: Bound,
    ) -> Bound {
        let open = self.least_in_slots(slots, database);
        let recent = self.least_in_ring(database, snapshot);
        let older = self.least_merged(snapshot);
        let floors = [open, recent, older].into_iter().flatten();
        floors.fold(bound, |least, floor| least.min(Bound(floor.0)))
    }

    fn least_in_slots(&self, slots: &[Slot<W>], database: u64) -> Option<Id> {
        let writers = self.in_use(slots).iter().filter_map(Slot::writer);
        writers.filter(|writer| writer.database == database).map(|writer| writer.first_id).min()
    }

    fn least_in_ring(&self, database: u64, snapshot: &impl Snapshot) -> Option<Id> {
        let count = self.count.load();
        let newest_first = (count.saturating_sub(SIZE as u64)..count).rev().map(|n| self.entry(n));
        let recent = newest_first.take_while(|entry| entry.may_be_after(snapshot));
        let is_hidden = |entry: &&Commit<W>| {
            entry.database.load() == database && !snapshot.has_seen_end_of(Xid(entry.xid.load()))
        };
        recent.filter(is_hidden).filter_map(|entry| entry.floor.get()).min()
    }

    /// The merged transactions have all ended, so one that is still running is none of them.
    fn least_merged(&self, snapshot: &impl Snapshot) -> Option<Id> {
        let merged = &self.merged;
        let may_be_hidden = merged.may_be_after(snapshot)
            && snapshot.has_missed_an_end_up_to(Xid(merged.xid.load()));
        may_be_hidden.then(|| merged.floor.get()).flatten()
    }

    fn entry(&self, number: u64) -> &Commit<W> {
        &self.entries[(number % SIZE as u64) as usize]
    }
}
