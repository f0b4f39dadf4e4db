//! The high-water mark: a durable time above every ID issued in one database.
//!
//! No permit reaches past a mark that is on disk, and a cursor that did not
//! write a mark is raised to it before use. So a new cursor starts above all
//! that its predecessors issued, whatever the clock says.

use super::generator::Cursor;
use super::layout::{Layout, OutOfYears, Position};
use super::time::UnixMillis;
use super::word::Word;

/// How far ahead of the cursor a new mark is set.
const MARGIN_MILLIS: i64 = 1000;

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

/// One database's mark, held under a mutex.
pub trait MarkStore {
    fn read(&self) -> Mark;
    /// Whether `mark` is the last that was written here for the present cursor.
    fn is_ours(&self, mark: Mark) -> bool;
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
        let normal = self.max_lead_millis + MARGIN_MILLIS + self.layout.unit_millis();
        self.max_lag_millis.is_none_or(|lag| latest.since(now) <= normal + lag)
    }

    /// Where the cursor must be for the next ID to be safe. Changes nothing.
    pub fn floor(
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

    /// Raises the cursor to at least `start`, makes sure that the mark is
    /// above it, and returns the mark's time. A refusal changes nothing, so
    /// one database's bad mark cannot reach the others through the cursor.
    pub fn reserve<W: Word>(
        &self,
        store: &mut impl MarkStore,
        cursor: &Cursor<W>,
        now: UnixMillis,
        start: Position,
    ) -> Result<UnixMillis, Refusal> {
        let mark = store.read();
        let is_ours = store.is_ours(mark);
        let floor = self.floor(mark, is_ours, cursor.position(), now)?;
        cursor.raise(self.check_room(floor.max(start))?);

        // Even an adequate mark is replaced unless it is ours: only then is it
        // known to be on disk and to carry the fingerprint.
        let needed = self.layout.time_of(cursor.position());
        if is_ours && needed < mark.time() {
            return Ok(mark.time());
        }
        let time = needed.plus(MARGIN_MILLIS).min(MAX_TIME);
        store.write(Mark(i64::from(self.fingerprint.0) << TIME_BITS | time.0));
        Ok(time)
    }

    fn check_room(&self, position: Position) -> Result<Position, Refusal> {
        let end = self.layout.end().min(MAX_TIME);
        if self.layout.time_of(position) < end {
            Ok(position)
        } else {
            Err(Refusal::Exhausted { end })
        }
    }
}
