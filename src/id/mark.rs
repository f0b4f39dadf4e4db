//! The high-water mark: a durable time above every ID issued in one database.
//!
//! No permit reaches past a mark that is on disk, and a cursor that did not
//! write a mark is raised to it before use. So a new cursor starts above all
//! that its predecessors issued, whatever the clock says.
//!
//! Writing a mark takes a flush. So that nobody else need wait for it, one connection
//! extends the mark before the cursor gets there, while the others go on under the old one.

use super::generator::Cursor;
use super::layout::{Layout, OutOfYears, Position};
use super::time::UnixMillis;
use super::word::Word;

/// How far a new mark is ahead of the clock, and at most ahead of the old mark.
const MARGIN_MILLIS: i64 = 1000;

/// A new cursor starts at the old mark. If its first mark took a whole margin too, each
/// quick restart would date IDs another second ahead. So the margin starts here, and doubles.
const FIRST_MARGIN_MILLIS: i64 = 10;

const TIME_BITS: u32 = 44;
const MAX_TIME: UnixMillis = UnixMillis((1 << TIME_BITS) - 1);
const MAX_FINGERPRINT: u32 = (1 << 19) - 1;

/// Stands for a layout in a mark. Never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u32);

impl Fingerprint {
    pub fn of(layout: &Layout) -> Self {
        Self(crc32fast::hash(layout.to_string().as_bytes()) % MAX_FINGERPRINT + 1)
    }
}

/// The stored form: 19 bits of fingerprint (0 = none yet) above 44 of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark(pub i64);

impl Mark {
    pub fn time(self) -> UnixMillis {
        UnixMillis(self.0 & MAX_TIME.0)
    }

    pub fn check_layout(self, fingerprint: Fingerprint) -> Result<(), Refusal> {
        match self.0 >> TIME_BITS {
            0 => Ok(()),
            stored if stored == i64::from(fingerprint.0) => Ok(()),
            _ => Err(Refusal::OtherLayout),
        }
    }
}

/// Why no ID can safely be made.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    OtherLayout,
    ClockBehind { now: UnixMillis, latest: UnixMillis },
    ClockOutOfYears(OutOfYears),
    Exhausted { end: UnixMillis },
}

/// What one cursor has done to one database's mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Written {
    /// The last mark that it flushed or, until then, the one that it was raised to.
    flushed: Mark,
    /// The last that it began to write. That one can be read before it is on disk.
    pending: Mark,
    /// When a third of the margin is left.
    due: UnixMillis,
    margin_millis: i64,
}

impl Written {
    pub fn owns(&self, mark: Mark) -> bool {
        mark == self.flushed || mark == self.pending
    }

    /// No permit reaches past this.
    pub fn durable_until(&self) -> UnixMillis {
        self.flushed.time()
    }

    /// For when another database's mark has raised the cursor. A wide margin above the raised
    /// cursor would put this mark further ahead, and a copy of it would raise the cursor again.
    pub fn restart_margin(&mut self) {
        self.margin_millis = 0;
    }
}

/// One database's mark. Anyone may read, and the holder of its lock may write.
pub trait MarkStore {
    fn read(&self) -> Mark;
    /// What was last recorded for the present cursor.
    fn written(&self) -> Option<Written>;
    /// Takes the lock until the store is dropped. Fails if it would have to wait and may not.
    fn lock(&mut self, may_wait: bool) -> bool;
    fn record(&mut self, written: Written);
    /// The cursor has taken over from a mark that it did not write, and which may have raised it.
    fn note_takeover(&mut self, has_raised: bool);
    /// Returns only when `mark` will survive a crash.
    fn write(&mut self, mark: Mark);
}

/// The settings that decide what may be issued.
#[derive(Clone, Copy)]
pub struct Rules {
    pub layout: Layout,
    pub fingerprint: Fingerprint,
    pub max_lead_millis: i64,
    pub max_lag_millis: Option<i64>,
}

impl Rules {
    /// Whether IDs may be made at `now` once an ID has the time `latest`.
    pub fn tolerates(&self, now: UnixMillis, latest: UnixMillis) -> bool {
        latest <= self.latest_tolerated(now)
    }

    pub fn latest_tolerated(&self, now: UnixMillis) -> UnixMillis {
        // A mark that was extended early is a third of a margin further ahead.
        let normal = self.max_lead_millis + MARGIN_MILLIS * 4 / 3 + self.layout.unit_millis();
        now.plus(self.max_lag_millis.map_or(i64::MAX, |lag| normal + lag))
    }

    /// Where the cursor must be for the next ID to be safe. Changes nothing.
    pub fn least_position(
        &self,
        mark: Mark,
        is_ours: bool,
        cursor: Position,
        now: UnixMillis,
    ) -> Result<Position, Refusal> {
        let clock = self.layout.position_at(now).map_err(Refusal::ClockOutOfYears)?;
        mark.check_layout(self.fingerprint)?;

        // Our own mark lies ahead of the cursor only as a reservation. Any
        // other may have IDs just under it.
        let foreign = if is_ours { UnixMillis(0) } else { mark.time() };
        let latest = self.layout.time_of(cursor).max(foreign);
        if !self.tolerates(now, latest) {
            return Err(Refusal::ClockBehind { now, latest });
        }
        self.check_room(cursor.max(clock).max(self.layout.boundary(foreign)))
    }

    /// Raises the cursor to at least `start`, and returns a time up to which IDs may be
    /// made. A refusal changes nothing, so one database's bad mark cannot reach the
    /// others through the cursor.
    pub fn reserve<W: Word>(
        &self,
        store: &mut impl MarkStore,
        cursor: &Cursor<W>,
        now: UnixMillis,
        start: Position,
    ) -> Result<UnixMillis, Refusal> {
        let mut is_locked = false;
        loop {
            // In this order, a mark that is being written is already known to be ours.
            let (mark, written) = (store.read(), store.written());
            let ours = written.filter(|written| written.owns(mark));
            let least = self.least_position(mark, ours.is_some(), cursor.position(), now)?;
            let least = self.check_room(least.max(start))?;
            // Without the lock, a mark of ours looks foreign if the next is written between
            // the two readings. Raising the cursor to it would date IDs ahead for nothing.
            if ours.is_some() {
                cursor.raise(least);
            } else if is_locked {
                let has_raised = self.layout.boundary(mark.time()) > cursor.position().max(start);
                cursor.raise(least);
                store.note_takeover(has_raised);
            }

            let needed = self.layout.time_of(cursor.position());
            let usable = ours.filter(|written| needed < written.durable_until());
            match usable {
                // The permit ends when the mark is due, so that its holder comes back then.
                Some(written) if needed.max(now) < written.due => return Ok(written.due),
                _ if is_locked => return Ok(self.extend(store, mark, written, needed, now)),
                Some(written) if !store.lock(false) => return Ok(written.durable_until()),
                Some(_) => is_locked = true,
                None => is_locked = store.lock(true),
            }
        }
    }

    /// Replaces `old` with a mark above `needed`. A mark never falls: permits may rest on
    /// any that was written, even if someone has since set the sequence back.
    fn extend(
        &self,
        store: &mut impl MarkStore,
        old: Mark,
        before: Option<Written>,
        needed: UnixMillis,
        now: UnixMillis,
    ) -> UnixMillis {
        let taken_over = Written { flushed: old, ..Written::default() };
        let mut written = before.filter(|ours| ours.owns(old)).unwrap_or(taken_over);
        written.margin_millis =
            (written.margin_millis * 2).clamp(FIRST_MARGIN_MILLIS, MARGIN_MILLIS);
        let highest = needed.max(old.time()).max(before.unwrap_or_default().pending.time());
        let time = highest.plus(written.margin_millis).max(now.plus(MARGIN_MILLIS)).min(MAX_TIME);

        written.pending = Mark(i64::from(self.fingerprint.0) << TIME_BITS | time.0);
        store.record(written);
        store.write(written.pending);
        let due = time.plus(-time.since(needed).min(MARGIN_MILLIS) / 3);
        store.record(Written { flushed: written.pending, due, ..written });
        time
    }

    fn check_room(&self, position: Position) -> Result<Position, Refusal> {
        let end = self.layout.end().min(MAX_TIME);
        (self.layout.time_of(position) < end).then_some(position).ok_or(Refusal::Exhausted { end })
    }
}
